#!/usr/bin/env bash
# npm runs this before it packs the repository, as it does to install it from git.
set -euo pipefail
cd "$(dirname "$0")/.."

# It also runs this after installing the checkout's own development tools, which should not start a build.
case "${npm_command:-}" in
  install | ci) [ "$(cd "${INIT_CWD:-.}" && pwd -P)" != "$(pwd -P)" ] || exit 0 ;;
esac

# What the user asked of their own install must not apply to ours. npm reads our standard output as its own.
unset npm_config_global npm_config_prefix npm_config_location npm_config_dry_run
./dev package >&2
