#!/usr/bin/env bash
# Builds the engine into FOLDER/engine/. Trunk runs this after it has built the page.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$1/engine/single
target=${CARGO_TARGET_DIR:-target}

# Dependencies are built for size, and this crate for speed.
cargo rustc --lib --crate-type cdylib --release --target wasm32-unknown-unknown --features js -- -Copt-level=3
wasm-bindgen --target web --remove-name-section --remove-producers-section --out-dir "$out" "$target/wasm32-unknown-unknown/release/attnscope.wasm"
