#!/usr/bin/env bash
# Builds the Dockerfile with buildah, and tries the image: `crewgate chat` and git, as user 10001.
# It needs no Docker engine and pulls no image: the base is a stand-in, made by debootstrap from the
# mirror that apt uses. Run it as root on Debian 12, after `apt-get update`. It keeps nothing.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
fail() { echo "$0: $*" >&2; exit 1; }
[ "$(id -u)" = 0 ] || fail "run it as root"
for program in buildah debootstrap; do
  command -v $program >/dev/null || fail "needs $program: apt-get install $program"
done

base=$(awk '$1 == "FROM" {print $2; exit}' "$root/Dockerfile")
suite=${base##*-}
# shellcheck disable=SC2016 # apt fills it in
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' "Codename: $suite" | sed -n 1p)
[ -n "$mirror" ] || fail "apt knows no mirror of Debian $suite: run apt-get update"

work=$(mktemp -d)
chmod 755 "$work"
trap 'rm -rf --one-file-system "$work"' EXIT
# Storage of its own, so that the stand-in never passes for the real base in another build.
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs
buildah() { command buildah --root "$work/storage" --runroot "$work/run" "$@"; }

echo "Making a stand-in for $base"
stand_in=$(buildah from scratch)
files=$(buildah mount "$stand_in")
debootstrap --variant=minbase --include=python3-pip,python-is-python3,ca-certificates \
  "$suite" "$files" "$mirror" >"$work/log" || { tail "$work/log"; fail "debootstrap failed"; }
rm "$files"/usr/lib/python3*/EXTERNALLY-MANAGED "$files"/var/cache/apt/archives/*.deb
certificates=/etc/ssl/certs/ca-certificates.crt
cp $certificates "$files$certificates"
settings=(--env "SSL_CERT_FILE=$certificates" --env "PIP_CERT=$certificates")
settings+=(--env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin)
if index=${PIP_INDEX_URL:-$(python3 -m pip config get global.index-url 2>/dev/null)}; then
  settings+=(--env "PIP_INDEX_URL=$index" --env "UV_DEFAULT_INDEX=$index")
fi
buildah config "${settings[@]}" "$stand_in"
buildah commit --quiet --rm "$stand_in" "$base" >/dev/null

echo "Building the image"
buildah build --format docker --pull-never --tag crewgate "$root" >"$work/log" 2>&1 ||
  { tail -n 30 "$work/log"; fail "the build failed"; }
container=$(buildah from --pull-never crewgate)
read -ra entrypoint <<<"$(buildah inspect --format '{{range .Docker.Config.Entrypoint}}{{.}} {{end}}' "$container")"

expect() {
  local wanted=$1 said
  shift
  said=$(buildah run "$container" -- "$@" 2>&1 </dev/null) || fail "\`$*\` failed: $said"
  grep -E -- "$wanted" <<<"$said" | sed 's/^/ok: /' || fail "\`$*\` did not say $wanted: $said"
}
expect '^uid=10001' id
# With no key in the container, the starter team plays its rehearsal.
expect '^(PM|Dev): ' "${entrypoint[@]}" chat "@Lead build a login system"
expect '^Wrote the dev-team' "${entrypoint[@]}" init --team dev-team --dir /team/dev
expect '^Start the site' sh -c 'git clone -q dev/origin.git clone && git -C clone log --format=%s'
echo "The image works"
