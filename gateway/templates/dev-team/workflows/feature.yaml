# «The gateway runs each `check` and `run`, and waits at each `approve` and for the merge. No agent can skip one.¦每个 `check` 和 `run` 都由网关执行，每个 `approve` 和合并都会等人处理，任何成员都无法跳过。»
name: «Feature¦功能开发»
description: «Something new that needs requirements, a design and testing¦需要需求、设计和测试的新功能»
# approvers: [«Ann¦张三»]   # «names in `people`; by default whoever asked, and admins¦`people` 中的名字；默认是提出需求的人和管理员»
steps:
  - id: requirements
    agent: pm
    task: «Find out what is wanted, and write shared/prd/${project}.md.¦问清需求，写入 shared/prd/${project}.md。»
    check: test -s shared/prd/${project}.md
    approve: «Are these the right requirements? To change them, reply with REVISE and what to change.¦这份需求是否正确？如需调整，请回复“修改：”并写明意见。»

  - id: architecture
    agent: architect
    blocked_by: [requirements]
    task: «Read shared/prd/${project}.md, and write the design to shared/architecture/${project}.md.¦阅读 shared/prd/${project}.md，把设计写入 shared/architecture/${project}.md。»
    check: test -s shared/architecture/${project}.md

  - id: backend
    agent: backend
    blocked_by: [architecture]
    task: «Build your part of shared/architecture/${project}.md in repos/‹repo›, on the branch feature/${project}-backend. Put what a tester must know in shared/code/${project}-backend.md.¦在 repos/‹repo› 的分支 feature/${project}-backend 上实现 shared/architecture/${project}.md 里你的部分，并把测试需要知道的事写入 shared/code/${project}-backend.md。»
    pull_request: open
    optional: true   # «with NOTHING_TO_DO, it needs no pull request¦答复 NOTHING_TO_DO 时不需要合并请求»

  - id: frontend
    agent: frontend
    blocked_by: [architecture]
    task: «Build your part of shared/architecture/${project}.md in repos/‹repo›, on the branch feature/${project}-frontend. Put what a tester must know in shared/code/${project}-frontend.md.¦在 repos/‹repo› 的分支 feature/${project}-frontend 上实现 shared/architecture/${project}.md 里你的部分，并把测试需要知道的事写入 shared/code/${project}-frontend.md。»
    pull_request: open
    optional: true

  - id: qa
    agent: qa
    blocked_by: [backend, frontend]
    task: «Test the branches listed below together against shared/prd/${project}.md, and write shared/test-results/${project}.md. The developers' notes are in shared/code/.¦把下面列出的分支合在一起，对照 shared/prd/${project}.md 测试，结果写入 shared/test-results/${project}.md。开发者的说明在 shared/code/。»
    repo: "‹repo›"
    check: test -s "$CREWGATE_TEAM"/shared/test-results/${project}.md
    next: {APPROVED: review, FIX_BACKEND: backend, FIX_FRONTEND: frontend}

  - id: review
    agent: architect
    blocked_by: [qa]
    task: «Review the branches listed below against shared/architecture/${project}.md. Keep your notes in projects/${project}/review.md.¦对照 shared/architecture/${project}.md 评审下面列出的分支，评审记录写入 projects/${project}/review.md。»
#if sample
    next: {APPROVED: approval, FIX_BACKEND: backend, FIX_FRONTEND: frontend}
#else
    next: {APPROVED: merge, FIX_BACKEND: backend, FIX_FRONTEND: frontend}
#end

#include release.yaml

  - id: record
    agent: ops
    blocked_by: [deploy]
    task: «The gateway has run the deployment. Look it over, and record it in shared/deployments/${project}.md.¦网关已执行部署。请核对结果，并记录到 shared/deployments/${project}.md。»
    check: test -s shared/deployments/${project}.md
