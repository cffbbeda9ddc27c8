#!/usr/bin/env bash
# Builds both engines into FOLDER/engine/. Trunk runs this after it has built the page.
# ATTNSCOPE_ENGINES=single builds only the first, quickly and larger than it ships.
set -euo pipefail
out=$(mkdir -p "$1" && cd "$1" && pwd)/engine
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}
# ./dev sets these for the page alone.
unset RUSTFLAGS CARGO_UNSTABLE_BUILD_STD CARGO_UNSTABLE_BUILD_STD_FEATURES

# Dependencies are built for size. This crate's loops must be vectorised, which takes level 2, but
# they need no unrolling and little inlining, and those two would make the download a fifth larger.
lean=(-Copt-level=2 -Cllvm-args=-{inlinedefault-threshold=25,inlinehint-threshold=60,unroll-threshold-default=0})

# compile TARGET_FOLDER PROFILE CARGO_OPTION...
compile() {
  cargo rustc --lib --crate-type cdylib --target wasm32-unknown-unknown --target-dir "$1" --profile "$2" "${@:3}" -- "${lean[@]}"
}

# ship NAME CARGO_FEATURES RUSTC_FLAG...
ship() {
  local wasm=$out/$1/attnscope_bg.wasm
  # The standard library is built too, with atomics or for size, which only unstable options allow.
  RUSTC_BOOTSTRAP=1 RUSTC_WRAPPER=$PWD/tools/trim-features.sh RUSTFLAGS="-Zlocation-detail=none ${*:3}" \
    compile "$target/$1" engine --features "$2" -Zbuild-std=std,panic_abort -Zbuild-std-features=optimize_for_size
  local names=--remove-name-section
  if command -v wasm-opt >/dev/null; then names=; fi
  wasm-bindgen --target web $names --remove-producers-section --out-dir "$out/$1" "$target/$1/wasm32-unknown-unknown/engine/attnscope.wasm"
  # Putting like functions side by side helps gzip. wasm-opt's usual passes make the gzipped file larger.
  [ -n "$names" ] || wasm-opt --enable-{simd,relaxed-simd,threads,bulk-memory,nontrapping-float-to-int,sign-ext,reference-types,multivalue} \
    --duplicate-function-elimination --reorder-locals --reorder-functions-by-name "$wasm" --output "$wasm"
}

if [ "${ATTNSCOPE_ENGINES:-}" = single ]; then
  CARGO_INCREMENTAL=1 compile "$target" release --features js
  wasm-bindgen --target web --out-dir "$out/single" "$target/wasm32-unknown-unknown/release/attnscope.wasm"
  exit
fi

# Most of each build is one compiler process, so the two run side by side.
trap wait EXIT
ship single js -Ctarget-feature=+simd128 &
ship threads js,threads -Ctarget-feature=+simd128,+relaxed-simd,+atomics,+bulk-memory \
  -Clink-arg=--{shared-memory,import-memory,max-memory=4294967296,export={__wasm_init_tls,__tls_size,__tls_align,__tls_base}}
cp www/helper.js "$out/threads/"
wait $!
