#!/usr/bin/env bash
# Installs what `make test-real` runs, into .real-programs: Gitea, Node.js and llama.cpp from
# conda-forge, and the four coding agents from npm, at the versions that their presets name.
# It needs micromamba and about 3 GB. What is installed already is kept.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
command -v micromamba >/dev/null || { echo "$0 needs micromamba on the PATH" >&2; exit 1; }
mkdir -p "${1:-$root/.real-programs}"
out=$(realpath "${1:-$root/.real-programs}")

is_installed() { [ "$(cat "$out/$1/.installed" 2>/dev/null)" = "$2" ]; }

# One environment for each, so that no program's libraries hold back another's.
from_conda() {
  is_installed "$1" "$2" && return
  rm -rf "${out:?}/$1"
  micromamba create --quiet --yes --prefix "$out/$1" --override-channels --channel conda-forge "$2"
  echo "$2" >"$out/$1/.installed"
}
from_conda gitea 'gitea=1.25'
from_conda node 'nodejs=24'
from_conda llama 'llama.cpp=*=cpu*'

agents=$(awk '{gsub(/"/, "")} $1 == "package:" {name = $2} $1 == "version:" {print name "@" $2}' \
  "$root/agents/coding/presets.yaml")
if ! is_installed agents "$agents"; then
  # shellcheck disable=SC2086 # one word for each package
  PATH=$out/node/bin:$PATH npm install --global --prefix "$out/agents" --no-audit --no-fund $agents
  echo "$agents" >"$out/agents/.installed"
fi
echo "Installed into $out"
