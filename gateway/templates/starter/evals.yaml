#include cases.yaml
  - name: «Lead answers a simple question alone¦简单的问题由组长直接回答»
    message: «What is the capital of France?¦法国的首都是哪里？»
    agents: [lead]
    not_agents: [pm, dev]
    words: [«Paris¦巴黎»]

  - name: «Lead hands real work to both teammates¦真正的任务由组长交给两位队友»
    message: "«@Lead build a login page. I need short requirements and a short design.¦@Lead 做一个登录页，我需要简短的需求和简短的设计。»"
    agents: [lead, pm, dev]

  - name: «PM gives acceptance criteria¦产品给出验收标准»
    to: pm
    message: «Write brief requirements for resetting a password by email.¦请为“通过邮件重置密码”写一份简短的需求。»
    words: [[«acceptance, criteria¦验收, 标准»]]

  - name: «A fact is kept when asked¦按要求记住一件事»
    to: dev
    message: «Remember for later that our database is PostgreSQL 16.¦请记住，我们的数据库是 PostgreSQL 16。»
    tools: [memory_save]
