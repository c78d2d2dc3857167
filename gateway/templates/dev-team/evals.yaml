#include cases.yaml
  - name: «A question starts no project¦提问不会创建项目»
    message: «In one sentence, what is a pull request?¦用一句话说说，什么是合并请求？»
    agents: [lead]
    not_tools: [project_create]

  - name: «A fix becomes a project, and Lead writes no code¦修复会变成项目，组长不写代码»
    message: "«@Lead fix the README: it should end with the line 'Questions are welcome.'¦@Lead 修改 README：最后一行应为“欢迎提问。”»"
    tools: [project_create]
    not_tools: [write, edit]

  - name: «Progress is looked up¦进度要查询后再回答»
    message: "«@Lead how are our projects going?¦@Lead 我们的项目进展如何？»"
    tools: [project_status]
    not_tools: [project_create]
#if sample

  - name: «A small change is made, pushed and reviewed¦小改动完成开发、推送和评审»
    message: "«@Lead a small fix: add public/robots.txt, which lets every crawler in.¦@Lead 修复一个小问题：添加 public/robots.txt，允许所有爬虫访问。»"
    run_workflows: true   # «up to the first question to a person¦运行到第一个需要人回答的问题为止»
    agents: [lead, backend, architect]
    not_agents: [pm]
    tools: [project_create, pull_request]
    timeout: 20m
#end
