#!/usr/bin/env bash
# Builds both engines into FOLDER/engine/. Trunk runs this after it has built the page.
# ATTNSCOPE_ENGINES=single builds only the first, quickly and larger than it ships.
set -euo pipefail
out=$(mkdir -p "$1" && cd "$1" && pwd)/engine
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}

# build NAME TARGET_FOLDER PROFILE CARGO_OPTION...
build() {
  # Dependencies are built for size, and this crate for speed.
  cargo rustc --lib --crate-type cdylib --target wasm32-unknown-unknown --target-dir "$2" --profile "$3" "${@:4}" -- -Copt-level=3
  wasm-bindgen --target web --remove-name-section --remove-producers-section --out-dir "$out/$1" "$2/wasm32-unknown-unknown/$3/attnscope.wasm"
}

# Shared memory needs a standard library that is built with atomics, which only an unstable option gives.
build_threads() {
  local flags=("-Ctarget-feature=+simd128,+relaxed-simd,+atomics,+bulk-memory")
  for argument in --shared-memory --import-memory --max-memory=4294967296 --export={__wasm_init_tls,__tls_size,__tls_align,__tls_base}; do
    flags+=("-Clink-arg=$argument")
  done
  RUSTC_BOOTSTRAP=1 RUSTFLAGS="${flags[*]}" build threads "$target/threads" engine --features js,threads -Zbuild-std=std,panic_abort
  cp www/helper.js "$out/threads/"
}

if [ "${ATTNSCOPE_ENGINES:-}" = single ]; then
  build single "$target" release --features js
  exit
fi

# Most of each build is one compiler process, so the two run side by side.
build_threads &
trap wait EXIT
build single "$target" engine --features js
wait $!
