#!/usr/bin/env bash
# Adds the engines and the tokenizer to the site. Trunk runs this while it builds the page.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$TRUNK_STAGING_DIR/engine
target=${CARGO_TARGET_DIR:-target}
if [ "$TRUNK_PROFILE" = release ]; then profile=engine; else profile=quick; fi

# This crate's loops must be vectorised, which takes level 2. They need no unrolling and little inlining, which would only add code to compile.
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
  if [ "$profile" = quick ]; then
    # Binding takes seconds, and most edits leave a module as it was.
    [ "$built.bound/$2_bg.wasm" -nt "$built" ] || wasm-bindgen --target web --out-dir "$built.bound" "$built"
    mkdir -p "$out"
    cp -r "$built.bound" "$out/$3"
  else
    wasm-bindgen --target web --remove-producers-section --remove-name-section --out-dir "$out/$3" "$built"
  fi
}

single_engine() {
  # With `ui` on as well, the engine and the page share their compiled dependencies.
  compile_engine "$target" js,ui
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
  # It calls little of its libraries, and link-time optimisation drops the rest before any code is made for it.
  cargo build --package attnscope-tokenizer --target wasm32-unknown-unknown --profile "$profile" \
    --target-dir "$target/tokenizer" --config profile.engine.lto=true
  bind "$target/tokenizer" tokenizer tokenizer
}

# Most of each build is one compiler process, so those that share no dependencies run side by side, each in its own folder.
trap wait EXIT
tokenizer &
builds=($!)
if [ "$profile" = engine ]; then
  threaded_engine &
  builds+=($!)
fi
single_engine
for build in "${builds[@]}"; do wait "$build"; done
