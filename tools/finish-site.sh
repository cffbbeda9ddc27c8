#!/usr/bin/env bash
# Trunk's last step: tells the progress bar how much there is to load, and the service worker which files make up this release.
set -euo pipefail
cd "$TRUNK_STAGING_DIR"
# The two engines are of about the same size.
bytes=$(cat page_bg.wasm engine/single/attnscope_bg.wasm | wc -c)
sed "/id=\"loading\"/s/max=\"1\"/max=\"$((bytes))\"/" index.html >index.tmp
mv index.tmp index.html

files=$(find . -type f ! -name '*.ts' ! -name 'offline.js' | sort)
version=$(echo "$files" | xargs cat | cksum | cut -d ' ' -f 1)
list=$(echo "$files" | sed 's/.*/"&"/' | paste -s -d , -)
sed "s|^const RELEASE = .*|const RELEASE = { version: \"$version\", files: [$list] };|" offline.js >offline.tmp
mv offline.tmp offline.js
