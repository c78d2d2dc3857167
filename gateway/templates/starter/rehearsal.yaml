#include replies.yaml
  # «For a message in Chinese. `[一-鿿]` fits any Chinese character.¦回复中文消息。`[一-鿿]` 匹配任意汉字。»
  - agent: lead
    when: '做(?!什么)|开发|实现|写|修'
    say: 收到。@PM 请整理需求，@Dev 请给出设计。
  - agent: lead
    after: results
    when: 需求：|设计：
    say: PM 已整理需求，Dev 已给出设计。下一步由你决定。
  - agent: lead
    when: '[一-鿿]'
    say: 我是组长。试试“@Lead 做一个登录系统”，看看任务如何交接。
  - agent: pm
    when: '[一-鿿]'
    say: 需求：给谁用，必须能做什么，怎样算完成。
  - agent: dev
    when: '[一-鿿]'
    say: 设计：一个小服务、一张表，每条需求一个测试。

  # «For any other message.¦回复其他消息。»
  - agent: lead
    when: \b(build|make|create|add|write|fix)\b
    say: On it. @PM please write the requirements, and @Dev please sketch a design.
  - agent: lead
    after: results
    say: PM has the requirements and Dev has a design. The next step is yours to choose.
  - agent: lead
    say: I lead this team. Try "@Lead build a login system" to watch a hand-off.
  - agent: pm
    say: "Requirements: who it is for, what they must be able to do, and how we know it works."
  - agent: dev
    say: "Design: one small service, one table, and a test for each requirement."
