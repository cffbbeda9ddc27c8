#!/usr/bin/env bash
# A RUSTC_WRAPPER for tools/engine.sh. `tokenizers` asks for every feature of the regex crates, and Cargo cannot
# take a feature away. This drops the extra search strategies, which change no match, and the Unicode tables
# that no supported tokenizer's pattern names. A pattern that needs one is refused when its file is read.
set -euo pipefail
case "${CARGO_PKG_NAME:-}" in
  regex-automata) unwanted='hybrid|dfa-build|dfa-onepass|nfa-backtrack|perf-literal.*' ;;
  fancy-regex) unwanted='variable-lookbehinds' ;;
  regex-syntax) unwanted='unicode-(age|bool|script|segment)' ;;
  *) exec "$@" ;;
esac

kept=()
while [ $# -gt 0 ]; do
  if [[ $1 = --cfg && $2 =~ ^feature=\"($unwanted)\"$ ]]; then shift; else kept+=("$1"); fi
  shift
done
exec "${kept[@]}"
