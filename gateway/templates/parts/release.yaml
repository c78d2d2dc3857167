#if sample
  - id: approval   # «the sample has no forge, so this stands in for its Merge button¦示例仓库没有托管平台，这一步代替其合并按钮»
    blocked_by: [review]
    repo: "‹repo›"
    approve: «It has passed its check and its review. Merge it into main and deploy it?¦已通过检查和评审。是否合并到 main 并上线？»
    runner: merge
    run: git push "$CREWGATE_TEAM/origin.git" HEAD:main

  - id: merge
    blocked_by: [approval]
#else
  - id: merge   # «a person merges¦由人来合并»
    blocked_by: [review]
#end
    pull_request: merged

  - id: deploy   # «in a fresh clone of the merged commit, once the repository's check has passed on it¦合并后的提交通过仓库的检查后，在它的全新克隆中执行»
    blocked_by: [merge]
    repo: "‹repo›"
    runner: deploy
    run: sh "$CREWGATE_TEAM/scripts/deploy.sh"
