# «Builds main with those of these branches that exist, from a fresh clone: only what was pushed counts.¦在全新的克隆里合并其中已存在的分支并构建：只有已推送的内容才算数。»
set -eu
copy=$(mktemp -d)
git clone --quiet origin.git "$copy"
cd "$copy"
pushed=$(git ls-remote --heads origin "$@" | cut -f2)
[ -n "$pushed" ] || { echo "«Not pushed¦尚未推送»: $*"; exit 1; }
git pull --quiet --no-rebase --no-edit origin $pushed
python3 build.py
