# «Builds main and puts it in production/site. The site before it is kept as production/previous.¦构建 main 并放入 production/site。上一个版本保留为 production/previous。»
set -eu
(cd mirror && git fetch --quiet origin && git reset --quiet --hard origin/main && git clean -fdq && python3 build.py)
rm -rf production/next production/previous
cp -R mirror/dist production/next
[ ! -d production/site ] || mv production/site production/previous
mv production/next production/site
echo "$(date '+%F %T') deployed $(git -C mirror log -1 --format='%h %s')" | tee -a logs/deploy.log
