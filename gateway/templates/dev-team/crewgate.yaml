# «A development team. Lead turns a request into a project, whose stages are in workflows/feature.yaml.¦开发团队。Lead 把需求变成项目，项目的各个阶段见 workflows/feature.yaml。»
#   origin.git   «the repository; developers can push only to dev/*¦代码仓库；开发者只能推送 dev/* 分支»
#   work/        «working copies¦工作副本»
#   tested/      «the commits that QA passed; only these are merged¦QA 通过的提交；只有这些会被合并»
#   mirror/      «Ops's clone of main¦Ops 的 main 镜像»
#   production/  «the deployed site; point your web server at production/site¦已部署的站点；把 Web 服务器指向 production/site»
#include opening.yaml
  timeout: 20m
  paths: {projects: read, scripts: read, tested: read}

agents:
  - id: lead
    name: Lead«¦
    aliases: [组长]»
    default: true
    description: «Turns a request into a project and reports on it.¦把需求变成项目，并汇报进展。»
    talks_to: "*"
    heartbeat: {every: 30m}   # «reports stalled stages; calls no model¦报告停滞的阶段；不调用模型»
    tools: {allow: [group:fs, group:memory, group:projects, ask_human, schedule, message]}
    paths:
      shared/prd: read
      shared/architecture: read
      shared/code: read
      shared/test-results: read
      shared/deployments: read
      shared/status: write
      origin.git: write   # «the gateway merges in Lead's sandbox, so give Lead no `exec`¦网关在 Lead 的沙箱里执行合并，所以不要给 Lead `exec`»

  - id: pm
    name: PM«¦
    aliases: [产品]»
    description: «Asks what is wanted and writes the requirements.¦问清需求，编写需求文档。»
    tools: {allow: [group:fs, group:memory, ask_human, message]}
    paths:
      shared/prd: write
      shared/architecture: read
      shared/code: read
      shared/test-results: read
      shared/deployments: read
      shared/status: read

  - id: architect
    name: Architect«¦
    aliases: [架构师]»
    description: «Designs the solution and reviews the code.¦设计方案，评审代码。»
    tools: {allow: [group:fs, group:memory, exec, message]}
    commands: ["git clone *", "git diff *"]
    paths:
      shared/prd: read
      shared/architecture: write
      shared/code: read
      shared/test-results: read
      shared/deployments: read
      shared/status: read
      work: read
      origin.git: read

  - id: backend
    name: Backend«¦
    aliases: [后端]»
    description: «Writes the logic and data, with their tests.¦编写逻辑、数据及其测试。»
    tools: &developer-tools {allow: [group:fs, group:memory, group:runtime, browser, message]}
    commands: &developer-commands
      - git clone *
      - git branch *
      - git switch *
      - git status *
      - git add *
      - git commit *
      - git push *
      - python3 build.py
      - python3 -m http.server *
    paths: &developer-paths
      shared/prd: read
      shared/architecture: read
      shared/code: write
      shared/test-results: read
      work: write
      production: read
      mirror: read
      logs: read
      origin.git: read
      origin.git/objects: write
      origin.git/refs/heads/dev: write

  - id: frontend
    name: Frontend«¦
    aliases: [前端]»
    description: «Writes the pages, styles and interaction.¦编写页面、样式和交互。»
    tools: *developer-tools
    commands: *developer-commands
    paths: *developer-paths

  - id: qa
    name: QA«¦
    aliases: [测试]»
    description: «Tries the result in a browser against the requirements.¦在浏览器里对照需求验收。»
    tools: {allow: [group:fs, group:memory, group:runtime, browser, ask_human, message]}
    commands: ["git clone *", "git pull *", "python3 build.py", "python3 -m http.server *"]
    paths:
      shared/prd: read
      shared/code: read
      shared/test-results: write
      tested: write
      work: write
      logs: read
      origin.git: read

  - id: ops
    name: Ops«¦
    aliases: [运维]»
    description: «Deploys what a person has approved.¦部署经人批准的版本。»
    tools: {allow: [group:fs, group:memory, exec, message]}
    commands: ["git pull", "sh scripts/deploy.sh"]
    paths:
      shared/code: read
      shared/deployments: write
      production: write
      mirror: write
      logs: write
      origin.git: read

limits: {steps_per_turn: 80}
budget: {per_request: 2, per_project: 20, daily: 50}

#include bots.yaml
