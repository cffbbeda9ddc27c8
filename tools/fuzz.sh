#!/usr/bin/env bash
# tools/fuzz.sh [SECONDS] [READER...]: fuzzes each file reader, starting from the fixtures.
# What it finds lands in fuzz/artifacts/. Make each find a test in tests/files/damage.rs.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-600}
readers=${*:2}

for reader in ${readers:-npy npz json safetensors pt pickle checkpoint}; do
  corpus=fuzz/corpus/$reader
  mkdir -p "$corpus"
  case $reader in
    checkpoint) cp tests/fixtures/families/bert/model.safetensors "$corpus" ;;
    pickle)
      for file in $(find tests/fixtures -name '*.pt'); do
        unzip -p "$file" '*/data.pkl' >"$corpus/$(basename "$file")" 2>/dev/null || true
      done
      ;;
    *) find tests/fixtures -name "*.$reader*" -size -40k -exec cp -f {} "$corpus" \; ;;
  esac
  echo "Fuzzing $reader for $seconds seconds"
  # The readers have no unsafe code, so a sanitizer would only slow them, and it needs a nightly compiler.
  FUZZ_READER=$reader cargo fuzz run --sanitizer none --debug-assertions readers "$corpus" -- \
    -max_total_time="$seconds" -max_len=40000 -timeout=30 -rss_limit_mb=4096 -artifact_prefix="fuzz/artifacts/readers/$reader-" -print_final_stats=1 -verbosity=0
done
