#include replies.yaml
#if sample
  - agent: lead
    when: «\b(fix|change|rename)\b¦修|改»
    call: {project_create: {name: tweak, template: change}}
  - agent: lead
    when: «\b(build|make|create|add|write)\b¦做|开发|实现|写|build»
    call: {project_create: {name: demo, template: feature}}
  - {agent: lead, after: tool, when: already a project, say: "«A rehearsal plays each of its two projects only once.¦演练中的两个项目各只能进行一次。»"}
  - {agent: lead, after: tool, when: Project tweak, say: "«The project is called tweak. You will be asked to approve the release.¦项目名为 tweak。之后会请你批准上线。»"}
  - {agent: lead, after: tool, say: "«The project is called demo. You will be asked to confirm the requirements, and to approve the release.¦项目名为 demo。之后会请你确认需求、批准上线。»"}
  - agent: pm
    when: Project demo
    call: {write: {path: shared/prd/demo.md, content: "«1. The home page greets its visitor.¦1. 首页向访客问好。»"}}
  - {agent: pm, after: tool, say: "«One requirement, in shared/prd/demo.md: the home page greets its visitor.¦需求只有一条，见 shared/prd/demo.md：首页向访客问好。»"}
  - {agent: architect, when: stage review, say: "APPROVED\n«On a real model I would read the changes first.¦换成真实模型后，我会先阅读改动。»"}
  - agent: architect
    when: Project demo
    call: {write: {path: shared/architecture/demo.md, content: "«Backend: public/site.json. Frontend: public/index.html.¦Backend：public/site.json。Frontend：public/index.html。»"}}
  - {agent: architect, after: tool, say: "«The design is one page and one file of data.¦设计为一个页面和一个数据文件。»"}
  - agent: backend
    when: Project tweak
    call: {write: {path: repos/‹repo›/public/robots.txt, content: "User-agent: *\n"}}
  - agent: backend
    when: Project demo
    call: {write: {path: repos/‹repo›/public/site.json, content: "{\"greeting\": \"«Hello¦你好»\"}\n"}}
  - agent: frontend
    when: Project demo
    call: {write: {path: repos/‹repo›/public/index.html, content: "<!doctype html>\n<meta charset=\"utf-8\">\n<title>«Home¦首页»</title>\n<h1>«Hello¦你好»</h1>\n"}}
  - {agent: [backend, frontend], after: tool, when: exit code 0, call: {pull_request: {repo: ‹repo›, title: "«A rehearsal's change¦演练中的改动»", body: ""}}}
  - {agent: [backend, frontend], after: tool, when: feature/, say: "«My branch has passed the check, and is pushed.¦我的分支已通过检查并推送。»"}
  - {agent: backend, after: tool, when: robots.txt, call: {exec: {cwd: repos/‹repo›, command: "git switch -c feature/tweak && git add -A && git commit -m 'Add robots.txt'"}}}
  - {agent: backend, after: tool, when: site.json, call: {exec: {cwd: repos/‹repo›, command: "git switch -c feature/demo-backend && git add -A && git commit -m 'Add the greeting'"}}}
  - {agent: frontend, after: tool, when: index.html, call: {exec: {cwd: repos/‹repo›, command: "git switch -c feature/demo-frontend && git add -A && git commit -m 'Greet the visitor'"}}}
  - agent: qa
    when: Project demo
    call: {write: {path: shared/test-results/demo.md, content: "«Not tried: this is a rehearsal.¦未验证：这只是演练。»"}}
  - {agent: qa, after: tool, say: "APPROVED\n«On a real model I would try the site in a browser first.¦换成真实模型后，我会先在浏览器里试用。»"}
  - agent: ops
    when: Project demo
    call: {write: {path: shared/deployments/demo.md, content: "«See production/deploy.log.¦见 production/deploy.log。»"}}
  - {agent: ops, after: tool, say: "«The site is in production/current.¦站点已在 production/current。»"}
  - say: «Try "@Lead build a home page" to watch a feature go through every stage, or "@Lead fix robots.txt" for a small change.¦试试“@Lead 做一个首页”，看一个新功能如何走完各个阶段；或用“@Lead 修改 robots.txt”看一项小改动。»
#else
  - say: «No model is set up, and a rehearsal does not touch your repository. Put a provider's key in .env, and its model in `defaults.model` of crewgate.yaml.¦还没有配置模型，而演练不会改动你的仓库。请把服务商的密钥写入 .env，并把它的模型填到 crewgate.yaml 的 `defaults.model`。»
#end
