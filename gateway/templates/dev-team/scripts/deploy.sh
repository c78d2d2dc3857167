# «Runs after a merge, in a fresh clone of the merged commit, in the sandbox `runners.deploy`.¦合并之后，在 `runners.deploy` 沙箱中、合并后提交的全新克隆里执行。»
# «It fills production/current, and keeps what was there as production/previous.¦它写入 production/current，并把原有内容保留为 production/previous。»
set -eu
production="$CREWGATE_TEAM/production"
exec 9>"$production/.lock"
flock 9
commit=$(git rev-parse HEAD)
live=$(cat "$production/commit" 2>/dev/null || echo "$commit")
if [ "$live" != "$commit" ] && git merge-base --is-ancestor "$commit" "$live" 2>/dev/null; then
  echo "«Not deployed: production has a later commit,¦未部署：线上已是更新的提交» $live"
  exit
fi
if git ls-files -s | grep -q ^160000 || git ls-files ':(attr:filter=lfs)' | grep -q .; then
  echo "«Not deployed: this clone lacks the submodules or Git LFS files. Fetch them in scripts/deploy.sh, in place of this test.¦未部署：此克隆缺少子模块或 Git LFS 文件。请把 scripts/deploy.sh 中的这项检查换成下载它们的命令。»"
  exit 1
fi

rm -rf "$production/next" "$production/previous"
#if sample
python3 build.py
cp -R dist "$production/next"
#else
# «This only copies the commit's files. Put your own build and deployment here.¦这里只复制该提交的文件。请换成你自己的构建和部署命令。»
git checkout-index --all --prefix="$production/next/"
#end
[ ! -d "$production/current" ] || mv "$production/current" "$production/previous"
mv "$production/next" "$production/current"

echo "$commit" > "$production/commit"
echo "$(date '+%F %T') production/current: $(git log -1 --format='%h %s')" | tee -a "$production/deploy.log"
