# «A content team on a schedule: workflows/daily.yaml, figures.yaml and weekly.yaml.¦按日程工作的内容团队：见 workflows/ 下的 daily.yaml、figures.yaml 和 weekly.yaml。»
# «Set `timezone` and `context` here, and list your sources in shared/figures/sources.md.¦请在这里设置 `timezone` 和 `context`，并在 shared/figures/sources.md 中列出数据来源。»
#include opening.yaml
  tools: {allow: [read, memory_get]}

context:   # «every agent is told this¦每位成员都会看到»
  values:
    subject: «practical uses of AI at work¦AI 在工作中的实际用法»
    audience: «busy people who are not engineers¦忙碌的非技术读者»
    voice: «plain, concrete and without hype¦平实、具体、不夸张»

agents:
  - id: editor
    name: Editor«¦
    aliases: [主编]»
    default: true
    description: «Scores topics and chooses the day's.¦给选题打分，确定当天的题目。»
    talks_to: [scout, blogger, social, video, analyst]
    paths: {shared/reviews: read}

  - id: scout
    name: Scout«¦
    aliases: [选题]»
    description: «Finds topics.¦寻找选题。»
    tools: {allow: [group:web, group:memory]}

  - id: blogger
    name: Blogger«¦
    aliases: [长文]»
    description: «Writes the article.¦撰写长文。»
    tools: {allow: [web_fetch, read, memory_get]}

  - id: social
    name: Social«¦
    aliases: [短文]»
    description: «Writes short posts.¦撰写短帖。»

  - id: video
    name: Video«¦
    aliases: [视频]»
    description: «Writes a one-minute video script.¦撰写一分钟的视频脚本。»

  - id: analyst
    name: Analyst«¦
    aliases: [数据]»
    description: «Collects the figures and reviews the week.¦收集数据，撰写周报。»
    tools: {allow: [group:fs, web_fetch, message]}
    paths: {shared/figures: write, shared/figures/sources.md: read, shared/reviews: write}

budget: {per_request: 2, per_project: 5, daily: 10}

#include bots.yaml
