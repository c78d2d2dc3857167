#include cases.yaml
  - name: «Editor asks the writer of the format¦主编找对应体裁的作者»
    message: «I need a one-minute video script about taking meeting notes with AI.¦我需要一个一分钟的视频脚本，主题是用 AI 做会议记录。»
    agents: [editor, video]
    not_agents: [blogger, social]

  - name: «Scout looks at its notes, and searches¦Scout 先看笔记，再搜索»
    to: scout
    message: «Find one topic for today.¦找一个今天的选题。»
    results:   # «given instead of the real ones¦用来代替真实结果»
      web_search: «Offices try AI for meeting notes. https://example.com/notes¦办公室开始用 AI 做会议记录。https://example.com/notes»
      web_fetch: «In a survey of 400 offices, 62% now take meeting notes with AI.¦对 400 家公司的调查显示，62% 已用 AI 做会议记录。»
    tools: [memory_search, web_search]
    words: [example.com/notes]
