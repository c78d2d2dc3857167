#include replies.yaml
  - {agent: lead, when: stage merge, say: "«Both branches are to be merged into main.¦两个分支将合并到 main。»"}
  - agent: lead
    when: «\b(build|make|create|add|write|fix)\b¦做|开发|实现|写|修|build»
    call: {project_create: {name: demo, template: feature}}
  - agent: lead
    after: tool
    say: «The project is called demo; a rehearsal has only this one. You will be asked to confirm the requirements, and to approve the release.¦项目名为 demo，演练只有这一个项目。之后会请你确认需求、批准上线。»
  - agent: pm
    when: Project demo
    call: {write: {path: shared/prd/demo.md, content: "«1. The home page opens.¦1. 首页能够打开。»"}}
  - {agent: pm, after: tool, say: "«One requirement, in shared/prd/demo.md: the home page opens.¦需求只有一条，见 shared/prd/demo.md：首页能够打开。»"}
  - {agent: architect, when: stage review, say: "APPROVED\n«Both commits are empty, so there is nothing to object to.¦两个提交都是空的，没有可挑剔之处。»"}
  - agent: architect
    when: Project demo
    call: {write: {path: shared/architecture/demo.md, content: "«One static page.¦一个静态页面。»"}}
  - {agent: architect, after: tool, say: "«The design is one static page.¦设计为一个静态页面。»"}
  - agent: backend
    when: Project demo
    call: {exec: {command: "git clone origin.git work/demo/backend; cd work/demo/backend && git commit --allow-empty -m Backend && git push origin HEAD:dev/demo/backend"}}
  - agent: frontend
    when: Project demo
    call: {exec: {command: "git clone origin.git work/demo/frontend; cd work/demo/frontend && git commit --allow-empty -m Frontend && git push origin HEAD:dev/demo/frontend"}}
  - {agent: [backend, frontend], after: tool, say: "«My commit is an empty one. The gateway builds the branch.¦我的提交是空的。分支由网关构建。»"}
  - agent: qa
    when: Project demo
    call: {write: {path: shared/test-results/demo.md, content: "«Not tried: this is a rehearsal.¦未验证：这只是演练。»"}}
  - {agent: qa, after: tool, say: "APPROVED\n«On a real model I would try the site in a browser first.¦换成真实模型后，我会先在浏览器里试用。»"}
  - agent: ops
    when: Project demo
    call:
      exec: {command: sh scripts/deploy.sh}
      write: {path: shared/deployments/demo.md, content: "«See logs/deploy.log.¦见 logs/deploy.log。»"}
  - {agent: ops, after: tool, say: "«The site is in production/site.¦站点已在 production/site。»"}
  - say: «Try "@Lead build a home page" to watch a project go from requirements to production.¦试试“@Lead 做一个首页”，看一个项目如何从需求走到上线。»
