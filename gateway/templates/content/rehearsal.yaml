#include replies.yaml
  - {agent: scout, say: "«Two topics: meeting notes by AI, and checking what it tells you.¦两个选题：用 AI 做会议纪要；如何核实 AI 的回答。»"}
  - agent: editor
    when: «Score each topic¦给每个选题打分»
    say: '{"scores": [{"topic": "«Meeting notes¦会议纪要»", "score": 8}], "brief": "«Meeting notes by AI¦用 AI 做会议纪要»"}'
  - {agent: blogger, say: "«An article on meeting notes would stand here.¦这里会是一篇关于会议纪要的长文。»"}
  - {agent: social, say: "«Three short posts would stand here.¦这里会是三条短帖。»"}
  - {agent: video, say: "«A one-minute script would stand here.¦这里会是一分钟的视频脚本。»"}
  - {agent: analyst, say: "«There are no figures yet. List your sources in shared/figures/sources.md.¦还没有数据。请在 shared/figures/sources.md 中列出来源。»"}
  - say: «The team starts at 06:00. To watch it now, send `/workflow run daily`.¦团队每天 06:00 开工。想现在就看，请发送 `/workflow run daily`。»
