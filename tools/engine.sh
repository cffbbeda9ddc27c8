#!/usr/bin/env bash
# Adds the engines and the tokenizer to the site. Trunk runs this while it builds the page.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$TRUNK_STAGING_DIR/engine
target=${CARGO_TARGET_DIR:-target}
if [ "$TRUNK_PROFILE" = release ]; then profile=engine; else profile=quick; fi

# Dependencies are built for size. This crate's loops must be vectorised, which takes level 2, but
# they need no unrolling and little inlining, and those two would make the download a fifth larger.
# Loop strength reduction would keep constant offsets out of the loads, and cost the matrix product its tall tiles.
speed=(-Copt-level=2 -Cllvm-args=-{inlinedefault-threshold=25,inlinehint-threshold=60,unroll-threshold-default=0,disable-lsr})

# compile_engine TARGET_FOLDER FEATURES [CARGO_OPTION...]
compile_engine() {
  cargo rustc --lib --crate-type cdylib --target wasm32-unknown-unknown --profile "$profile" --no-default-features \
    --target-dir "$1" --features "$2" "${@:3}" -- "${speed[@]}"
}

# bind TARGET_FOLDER MODULE SITE_FOLDER: writes a module with its JavaScript bindings.
bind() {
  local built=$1/wasm32-unknown-unknown/$profile/$2.wasm
  local bound=$out/$3/$2_bg.wasm
  if [ "$profile" = quick ]; then
    # Binding takes seconds, and most edits leave a module as it was.
    [ "$built.bound/$2_bg.wasm" -nt "$built" ] || wasm-bindgen --target web --out-dir "$built.bound" "$built"
    mkdir -p "$out"
    cp -r "$built.bound" "$out/$3"
  elif command -v wasm-opt >/dev/null; then
    wasm-bindgen --target web --remove-producers-section --out-dir "$out/$3" "$built"
    # Putting like functions side by side helps gzip. wasm-opt's usual passes make the gzipped file larger.
    wasm-opt --enable-{simd,relaxed-simd,threads,bulk-memory,nontrapping-float-to-int,sign-ext,reference-types,multivalue} \
      --duplicate-function-elimination --reorder-locals --reorder-functions-by-name "$bound" --output "$bound"
  else
    wasm-bindgen --target web --remove-producers-section --remove-name-section --out-dir "$out/$3" "$built"
  fi
}

# single_engine FEATURES
single_engine() {
  compile_engine "$target" "$1"
  bind "$target" attnscope single
}

threaded_engine() {
  local flags=(
    -Ctarget-feature=+simd128,+relaxed-simd,+atomics,+bulk-memory
    -Clink-arg=--{shared-memory,import-memory,max-memory=4294967296,export={__wasm_init_tls,__tls_size,__tls_align,__tls_base}}
  )
  # Threads need the standard library built with atomics, which only an unstable option allows.
  RUSTC_BOOTSTRAP=1 RUSTFLAGS="${flags[*]}" compile_engine "$target/threads" js,threads -Zbuild-std=std,panic_abort
  bind "$target/threads" attnscope threads
  cp www/helper.js "$out/threads/"
}

tokenizer() {
  cargo build --package attnscope-tokenizer --target wasm32-unknown-unknown --profile "$profile"
  bind "$target" tokenizer tokenizer
}

if [ "$profile" = quick ]; then
  # With `ui` on as well, the engine and the page share their compiled dependencies.
  single_engine js,ui
  tokenizer
  exit
fi

# Most of each build is one compiler process, so they run side by side.
trap wait EXIT
threaded_engine &
single_engine js
tokenizer
wait $!
