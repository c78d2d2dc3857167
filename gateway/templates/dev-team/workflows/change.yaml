name: «Small change¦小改动»
description: «A fix or a small, clear change, by one developer and with a review¦修复或明确的小改动，由一位开发者完成并经过评审»
steps:
  - id: develop
    agent: backend
    task: «Make this change in repos/‹repo›, on the branch feature/${project}. You are its only developer, and there is no design, so change whichever files it needs.¦在 repos/‹repo› 的分支 feature/${project} 上完成这项改动。你是唯一的开发者，也没有设计文档，需要改哪些文件就改哪些。»
    pull_request: open

  - id: review
    agent: architect
    blocked_by: [develop]
    task: «Review the branch listed below against the request.¦对照需求评审下面列出的分支。»
    next: {REVISE: develop}

#include release.yaml
