#!/usr/bin/env bash
# Builds the Debian package, and prints its path. Needs debhelper, cargo and Python.
#
#   packaging/build-deb.sh [BINARY [OUTPUT_DIR]]
#
# Without BINARY it makes a release build of this checkout. The package goes to target/debian by default.
set -euo pipefail
umask 022

root=$(realpath "$(dirname "$0")/..")
output=$(realpath --canonicalize-missing "${2:-$root/target/debian}")
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

binary=${1:-$scratch/bin/penstock}
if (($# == 0)); then
    cargo install --locked --path "$root" --root "$scratch"
fi

install -D "$binary" "$scratch/source/penstock"
cd "$scratch/source"
cp -r "$root"/packaging/{debian,server.properties,supervisor.conf} "$root"/{README.md,CHANGELOG.md,docs,monitoring} .
"$root/scripts/notices.py" > NOTICES
./penstock man --into man
mkdir -p completions/{bash,fish,zsh}
./penstock completions bash > completions/bash/penstock
./penstock completions fish > completions/fish/penstock.fish
./penstock completions zsh > completions/zsh/_penstock

version=$(./penstock --version | cut -d ' ' -f 2)
cat > debian/changelog <<END
penstock (${version/-/\~}) unstable; urgency=medium

  * CHANGELOG.md lists the changes.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date --rfc-email --date "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")
END

DEB_BUILD_OPTIONS=noautodbgsym dpkg-buildpackage --build=binary --no-sign >&2
install -D --mode=644 --target-directory="$output" ../penstock_*.deb
echo "$output/$(basename ../penstock_*.deb)"
