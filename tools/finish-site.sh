#!/usr/bin/env bash
# Trunk's last step: tells the service worker which files make up this release.
set -euo pipefail
cd "$TRUNK_STAGING_DIR"
files=$(find . -type f ! -name '*.ts' ! -name 'offline.js' | sort)
version=$(echo "$files" | xargs cat | cksum | cut -d ' ' -f 1)
list=$(echo "$files" | sed 's/.*/"&"/' | paste -s -d , -)
sed "s|^const RELEASE = .*|const RELEASE = { version: \"$version\", files: [$list] };|" offline.js >offline.tmp
mv offline.tmp offline.js
