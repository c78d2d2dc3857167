# «Merges a project's tested and reviewed commits into main, if the result builds. Later pushes stay out. It is safe to run twice.¦把项目中已测试、已评审的提交合并到 main，前提是合并结果能够构建；之后的推送不会合入。重复执行是安全的。»
set -eu
commits=$(cut -f1 "tested/$1")
[ -n "$commits" ]
copy=$(mktemp -d)
git clone --quiet origin.git "$copy"
cd "$copy"
git merge --quiet -m "Merge $1" $commits
python3 build.py
git push --quiet origin main
