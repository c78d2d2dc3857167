# «`crewgate eval` tries these on your models, in a scratch copy of the team. Add your own.¦`crewgate eval` 会在团队的临时副本中，用你的模型试跑这些用例。欢迎添加自己的用例。»
cases:
