# «One gateway, separate lives. Add a bot, send `/id` in each chat, and replace on_boss, oc_family and oc_work.¦一个网关，各管各的。添加机器人后，在各个聊天里发送 `/id`，用得到的 ID 替换 on_boss、oc_family 和 oc_work。»
# «`crewgate route` shows where a message would go.¦`crewgate route` 可以查看一条消息会交给谁。»
#include opening.yaml
  max_tokens: 4000

agents:
  - id: helper
    name: Helper«¦
    aliases: [帮手]»
    default: true
    # model: provider/model   # «it also chooses who answers, so pick a cheap one¦它还负责选择由谁回答，建议用便宜的模型»
    description: «Answers everyday questions, and whatever fits nobody else.¦回答日常问题，以及不归其他人管的事。»
    budget: {daily: 1}

  - id: home
    name: Home«¦
    aliases: [管家]»
    description: «Keeps the family's lists, dates and meals.¦打理家里的清单、日程和饭菜。»
    shared_memory: [family]   # memory/family.md
    budget: {daily: 1}

  - id: reviewer
    name: Reviewer«¦
    aliases: [评审]»
    description: «Reviews code and answers programming questions.¦评审代码，解答编程问题。»
    tools: {allow: [read, group:memory, web_fetch]}
    budget: {daily: 3}

  - id: assistant
    name: Assistant«¦
    aliases: [助理]»
    description: «The boss's personal assistant.¦老板的私人助理。»
    talks_to: [reviewer]
    memory: agent
    shared_memory: [family]
    budget: {daily: 3}

  - id: news
    name: News«¦
    aliases: [新闻]»
    description: «Finds and checks today's news.¦查找并核实当天的新闻。»
    tools: {allow: [group:web, group:memory, schedule]}
    budget: {daily: 2}

  - id: editor
    name: Editor«¦
    aliases: [编辑]»
    description: «Picks and formats the morning digest.¦挑选并排版早报。»
    budget: {daily: 1}

people:
  - {name: «Boss¦老板», feishu: on_boss, admin: true}   # «on Telegram, add `telegram: <id>`¦Telegram 用户请加上 `telegram: <id>`»

bindings:
  # «Each group must also be admitted: send `/allow` in it.¦每个群还需要放行：在群里发送 `/allow`。»
  - {agent: home, match: {peer: oc_family}}
  - {agent: reviewer, match: {peer: oc_work}}
  - {agent: assistant, match: {kind: direct, sender: «Boss¦老板»}}
  - {agent: assistant, match: {channel: local, peer: "*"}}   # «the terminal and the console, before any keyword¦终端和控制台，优先于关键词»
  # «Elsewhere keywords choose, or else Helper's model does. Neither reaches Home or Assistant.¦其他地方先看关键词，再由 Helper 的模型选择。两者都不会交给 Home 或 Assistant。»
  - {agent: reviewer, match: {contains: [review, PR, diff, bug, 代码, 评审]}}
  - {agent: news, match: {contains: [news, headlines, 新闻]}}
  - {llm: {router: helper, among: [helper, reviewer, news]}, match: {}}

budget: {daily: 8}

#include bots.yaml
