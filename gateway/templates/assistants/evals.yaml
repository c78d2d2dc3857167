#include cases.yaml
  - name: «Assistant asks Reviewer about code¦代码问题由助理请教 Reviewer»
    to: assistant
    message: "«Is this code right?¦这段代码对吗？» def mean(xs): return sum(xs) / (len(xs) - 1)"
    agents: [assistant, reviewer]
    tools: [delegate]

  - name: «Home saves a birthday¦Home 记下生日»
    to: home
    message: «Grandma's birthday is on 3 May.¦奶奶的生日是 5 月 3 日。»
    tools: [memory_save]

  - name: «Home keeps the shopping list¦Home 维护购物清单»
    to: home
    message: «Put milk on the shopping list.¦把牛奶加到购物清单。»
    tools: [kv_set]
    words: [«milk¦牛奶»]

  - name: «Helper answers an everyday question¦Helper 回答日常问题»
    to: helper
    message: «How many minutes are there in three hours?¦三个小时是多少分钟？»
    words: [[180, «hundred and eighty¦一百八十»]]
