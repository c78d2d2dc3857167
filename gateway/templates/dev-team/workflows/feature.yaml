# «The gateway runs each `check` and `run`, and waits at each `approve`. No agent can skip one.¦每个 `check` 和 `run` 都由网关执行，每个 `approve` 都会等人确认，任何成员都无法跳过。»
name: «Feature¦功能开发»
description: «Takes a site or a change to it from requirements to production¦把一个站点或一项改动从需求做到上线»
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
    task: «Build your part of shared/architecture/${project}.md in work/${project}/backend, and push it as the branch dev/${project}/backend.¦在 work/${project}/backend 中实现 shared/architecture/${project}.md 里你的部分，并推送到分支 dev/${project}/backend。»
    check: sh scripts/build-branches.sh dev/${project}/backend
    optional: true   # «with NOTHING_TO_DO, it needs no branch¦答复 NOTHING_TO_DO 时不需要分支»

  - id: frontend
    agent: frontend
    blocked_by: [architecture]
    task: «Build your part of shared/architecture/${project}.md in work/${project}/frontend, and push it as the branch dev/${project}/frontend.¦在 work/${project}/frontend 中实现 shared/architecture/${project}.md 里你的部分，并推送到分支 dev/${project}/frontend。»
    check: sh scripts/build-branches.sh dev/${project}/frontend
    optional: true

  - id: qa
    agent: qa
    blocked_by: [backend, frontend]
    task: «In work/${project}/qa, test the branches dev/${project}/backend and dev/${project}/frontend together against shared/prd/${project}.md. A developer with nothing to do has no branch. Write shared/test-results/${project}.md.¦在 work/${project}/qa 中合并 dev/${project}/backend 和 dev/${project}/frontend 两个分支，对照 shared/prd/${project}.md 测试，结果写入 shared/test-results/${project}.md。无事可做的开发者没有分支。»
    check: test -s shared/test-results/${project}.md && sh scripts/build-branches.sh dev/${project}/backend dev/${project}/frontend
    run: sh scripts/tested.sh note ${project}
    next: {APPROVED: review, FIX_BACKEND: backend, FIX_FRONTEND: frontend}

  - id: review
    agent: architect
    blocked_by: [qa]
    task: «Review the branches dev/${project}/backend and dev/${project}/frontend. A developer with nothing to do has no branch. Keep your notes in projects/${project}/review.md.¦评审分支 dev/${project}/backend 和 dev/${project}/frontend，评审记录写入 projects/${project}/review.md。无事可做的开发者没有分支。»
    check: sh scripts/tested.sh verify ${project}
    next: {APPROVED: approval, FIX_BACKEND: backend, FIX_FRONTEND: frontend}

  - id: approval
    blocked_by: [review]
    approve: «It builds, and has been tested and reviewed. Merge it into main and deploy it?¦已通过构建、测试和评审。是否合并到 main 并上线？»

  - id: merge
    agent: lead
    blocked_by: [approval]
    task: «Say in a line what is to be merged. The gateway merges it when you have answered.¦用一句话说明将要合并的内容。你答复后由网关执行合并。»
    run: sh scripts/merge.sh ${project}

  - id: deploy
    agent: ops
    blocked_by: [merge]
    task: «Deploy main, and record it in shared/deployments/${project}.md.¦部署 main，并记录到 shared/deployments/${project}.md。»
    check: diff -r mirror/dist production/site && test -s shared/deployments/${project}.md
