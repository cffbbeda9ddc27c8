#!/usr/bin/env bash
# Trunk's last step. It moves the code into a folder that is named by the site's contents, so that a page only ever meets
# its own release. It also tells the progress bar how much there is to load, and the service worker which files there are.
set -euo pipefail
cd "$TRUNK_STAGING_DIR"

# edit FILE SED_SCRIPT
edit() {
  sed -E "$2" "$1" >"$1.tmp"
  mv "$1.tmp" "$1"
}

site_files() { find . -type f ! -name '*.ts' ! -name 'offline.js' | sort; }

# The two engines are of about the same size.
bytes=$(cat page_bg.wasm engine/single/attnscope_bg.wasm | wc -c)
edit index.html "/id=\"loading\"/s/max=\"1\"/max=\"$((bytes))\"/"

languages=$(grep -H '^"X-Native-Name: ' locales/*.po | sed -E 's|locales/(.*)\.po:"X-Native-Name: (.*)\\n".*|\1=\2|' | paste -s -d , -)
edit index.html "/name=\"languages\"/s|content=\"\"|content=\"$languages\"|"

release=release-$(site_files | xargs cat offline.js | cksum | cut -d ' ' -f 1)
mkdir "$release"
for entry in *; do
  # Stored pages name the samples by their paths.
  case "$entry" in index.html | offline.js | icon.svg | samples | "$release") continue ;; esac
  mv "$entry" "$release/"
  edit index.html "s|\"\./$entry\"|\"./$release/$entry\"|g"
done
edit index.html "/name=\"release\"/s|content=\"\./\"|content=\"./$release/\"|"

list=$(site_files | sed 's/.*/"&"/' | paste -s -d , -)
edit offline.js "s|^const RELEASE = .*|const RELEASE = { version: \"$release\", files: [$list] };|"
