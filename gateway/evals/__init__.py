"""`crewgate eval`: tries cases on the real models, in a scratch copy of the team."""
