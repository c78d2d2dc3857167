# «A development team. Lead turns a request into a project: workflows/change.yaml for a small change,¦开发团队。Lead 把需求变成项目：小改动走 workflows/change.yaml，»
# «workflows/feature.yaml for a feature. Each stage works in a clone of its own, at repos/‹repo›.¦新功能走 workflows/feature.yaml。每个阶段都在自己的克隆 repos/‹repo› 中工作。»
#include opening.yaml
  timeout: 20m
  paths: {projects: read}
  sandbox: {network: []}   # «hosts that commands may reach; an admin is asked about any other¦命令可以访问的主机；访问其他主机时会询问管理员»

repos:
#if sample
  ‹repo›: {url: origin.git, check: python3 build.py}   # «a small sample site¦一个小的示例站点»
#else
  "‹repo›":
‹settings›
#end

# «Sandboxes for `run` steps. No agent can write their folders or read their `env`.¦供 `run` 步骤使用的沙箱。任何成员都不能写入它们的目录，也读不到它们的 `env`。»
runners:
#if sample
  merge:
    paths: {origin.git: write}   # «so never run the repository's code here¦因此不要在这里运行仓库中的代码»
#end
  deploy:
    paths: {scripts: read, production: write}
    # sandbox: {network: [deploy.example.com]}
    # env: {DEPLOY_TOKEN: "${DEPLOY_TOKEN}"}

agents:
  - id: lead
    name: Lead«¦
    aliases: [组长]»
    default: true
    description: «Turns a request into a project and reports on it.¦把需求变成项目，并汇报进展。»
    talks_to: "*"
    heartbeat: {every: 30m}   # «reports stalled stages; calls no model¦报告停滞的阶段；不调用模型»
    tools: {allow: [group:fs, group:memory, group:projects, feishu_read, ask_human, schedule, message]}
    paths:
      shared/prd: read
      shared/architecture: read
      shared/code: read
      shared/test-results: read
      shared/deployments: read
      shared/status: write

  - id: pm
    name: PM«¦
    aliases: [产品]»
    description: «Asks what is wanted and writes the requirements.¦问清需求，编写需求文档。»
    repos: {"‹repo›": read}
    tools: {allow: [group:fs, group:memory, group:feishu, ask_human, message]}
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
    repos: {"‹repo›": read}
    tools: {allow: [group:fs, group:memory, exec, read_branch, message]}
    commands: ["ls *", "git diff *", "git log *", "git show *"]
    paths:
      shared/prd: read
      shared/architecture: write
      shared/code: read
      shared/test-results: read
      shared/deployments: read
      shared/status: read

  - id: backend
    name: Backend«¦
    aliases: [后端]»
    description: «Writes the logic and data, with their tests, and makes small changes anywhere.¦编写逻辑、数据及其测试，也负责各处的小改动。»
    repos: {"‹repo›": write}
    tools: &developer-tools {allow: [group:fs, group:memory, group:runtime, group:repo, browser, message]}
#if runtime
    runtime: ‹runtime›   # «it may run any command inside its sandbox¦它可以在沙箱内运行任何命令»
    model: ‹runtime_model›
    timeout: 1h
#else
    commands: &developer-commands
#include commands.yaml
      - git branch *
      - git add *
      - git rm *
      - git mv *
      - git commit *
      - git rebase *
      - git stash *
#end
    paths: &developer-paths
      shared/prd: read
      shared/architecture: read
      shared/code: write
      shared/test-results: read
      production: read
      logs: read

  - id: frontend
    name: Frontend«¦
    aliases: [前端]»
    description: «Writes the pages, styles and interaction.¦编写页面、样式和交互。»
    repos: {"‹repo›": write}
    tools: *developer-tools
#if runtime
    runtime: ‹runtime›
    model: ‹runtime_model›
    timeout: 1h
#else
    commands: *developer-commands
#end
    paths: *developer-paths

  - id: qa
    name: QA«¦
    aliases: [测试]»
    description: «Tries the result against the requirements.¦对照需求验收。»
    repos: {"‹repo›": write}   # «to build in its clone; without `pull_request` it can push nothing¦以便在克隆中构建；没有 `pull_request` 就无法推送»
    tools: {allow: [group:fs, group:memory, group:runtime, browser, ask_human, message]}
    commands:
#include commands.yaml
    paths:
      shared/prd: read
      shared/code: read
      shared/test-results: write
      logs: read

  - id: ops
    name: Ops«¦
    aliases: [运维]»
    description: «Looks over each deployment and records it.¦核对每次部署并做记录。»
    repos: {"‹repo›": read}
    tools: {allow: [group:fs, group:memory, exec, message]}
    commands: ["ls *", "git log *"]
    paths:
      shared/code: read
      shared/deployments: write
      production: read
      logs: write

limits: {steps_per_turn: 80}
budget: {per_request: 2, per_project: 20, daily: 50}

#include bots.yaml
