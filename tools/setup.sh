# shellcheck shell=bash
# Installs what ./dev needs. Everything goes into one folder outside the checkout, so that a fresh clone reuses it.

CACHE=${ATTNSCOPE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/attnscope}
TOOLS=$CACHE/toolchain
export ATTNSCOPE_MODELS=${ATTNSCOPE_MODELS:-$CACHE/models}
export PATH=$TOOLS/bin:$CACHE/browsers/bin:$PATH:$CACHE/linters/bin:$CACHE/maturin/bin:$CACHE/node/bin:$CACHE/actionlint/bin
# Trunk accepts only "true" and "false" here.
unset NO_COLOR

RUST=1.96.0
TRUNK=0.21.14
WASM_PACK=0.14.0
# The command must be the very version of the crate.
WASM_BINDGEN=$(sed -n 's/^wasm-bindgen = { version = "=\([0-9.]*\)".*/\1/p' Cargo.toml)

has() { command -v "$1" >/dev/null; }

stop() {
  echo "attnscope: $*" >&2
  exit 1
}

CONDA=$(command -v micromamba || command -v mamba || command -v conda || true)

# conda_create FOLDER PACKAGE...
conda_create() {
  echo "Installing ${*:2} into $1" >&2
  "$CONDA" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# Installs Debian packages where that needs no password, and otherwise fails.
apt_install() {
  has apt-get || return 1
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo --non-interactive)
  "${as_root[@]}" apt-get update -qq && "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

# cargo_install CRATE VERSION [OPTION...]. These tools run for seconds, so a quick build matters more than a fast one.
cargo_install() {
  echo "Building $1 $2, which takes a few minutes" >&2
  # Where no lock file is used, this passes over dependencies that are too new for the pinned compiler.
  CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS=fallback CARGO_PROFILE_RELEASE_OPT_LEVEL=0 \
    env -u CARGO_TARGET_DIR cargo install --quiet --force --root "$TOOLS" "$1" --version "$2" "${@:3}"
}

need_compiler() {
  if [ ! -x "$TOOLS/bin/rustc" ] && [ -n "$CONDA" ]; then
    rm -rf "$TOOLS"
    conda_create "$TOOLS" "rust=$RUST" "rust-std-wasm32-unknown-unknown=$RUST" "rust-src=$RUST" \
      "trunk=$TRUNK" "wasm-pack=$WASM_PACK" binaryen=121
    hash -r
  fi
  if [ -x "$TOOLS/bin/rustc" ]; then
    has cc || use_conda_linker
  elif has rustup; then
    export RUSTUP_TOOLCHAIN=$RUST
    rustup toolchain list | grep -q "^$RUST" && rustup target list --installed | grep -q wasm32-unknown-unknown ||
      rustup toolchain install "$RUST" --no-self-update --profile minimal --target wasm32-unknown-unknown --component rust-src,rustfmt,clippy ||
      stop "rustup could not install Rust $RUST. Install micromamba (https://mamba.readthedocs.io) and run this again."
  else
    stop "Install micromamba (https://mamba.readthedocs.io) or rustup (https://rustup.rs), and run this again."
  fi
}

# conda's Rust comes with a C compiler under a long name, which only activating the environment would point it to.
use_conda_linker() {
  local compiler
  for compiler in "$TOOLS"/bin/*-conda-*-cc "$TOOLS"/bin/*-apple-*-clang; do
    [ ! -x "$compiler" ] || ln -sf "$compiler" "$TOOLS/bin/cc"
  done
  has cc || stop "Install a C compiler, which Rust links with, and run this again."
}

has_wasm_bindgen() { [ "$(wasm-bindgen --version 2>/dev/null)" = "wasm-bindgen $WASM_BINDGEN" ]; }

need_rust() {
  need_compiler
  has trunk || cargo_install trunk "$TRUNK" --locked
  # Its default feature is TLS, which its test runner needs only for a remote browser. The crates that rewrite a module are worth optimising.
  has_wasm_bindgen || cargo_install wasm-bindgen-cli "$WASM_BINDGEN" --no-default-features \
    --config=profile.release.package.{walrus,wasmparser,wasm-encoder,wasm-bindgen-cli-support}.opt-level=1
}

need_wasm_pack() {
  has wasm-pack || cargo_install wasm-pack "$WASM_PACK" --locked
}

# Installs the current folder's npm packages, unless its lock file is as it was last time.
install_packages() {
  cmp -s package-lock.json node_modules/.installed && return
  npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error
  cp package-lock.json node_modules/.installed
}

need_node() {
  if ! has npm; then
    [ -n "$CONDA" ] || stop "Install Node.js 20 or later (https://nodejs.org), and run this again."
    conda_create "$CACHE/node" 'nodejs=22'
  fi
  install_packages
}

need_browsers() {
  { has chromedriver && { has chromium || has google-chrome || [ -n "${CHROME:-}" ]; }; } ||
    apt_install chromium chromium-driver fonts-noto-cjk fonts-noto-color-emoji ||
    stop "Install Chromium and ChromeDriver (on Debian: chromium chromium-driver). Set CHROME if the browser is not on PATH."
  if ! has geckodriver || ! has firefox; then
    [ -n "$CONDA" ] || stop "Install Firefox and geckodriver, and run this again."
    conda_create "$CACHE/browsers" firefox geckodriver
  fi
  # WebKit can be driven like this only on Linux.
  [ "$(uname)" != Linux ] || { has WebKitWebDriver && has xvfb-run; } || apt_install webkit2gtk-driver xvfb xauth ||
    stop "Install WebKitGTK's driver and Xvfb (on Debian: webkit2gtk-driver xvfb xauth)."
}

# need_models small|large
need_models() {
  local size repository files file target
  while read -r size repository files; do
    [ "$size" = small ] || [ "$size" = "$1" ] || continue
    for file in $files; do
      target=$ATTNSCOPE_MODELS/$repository/$file
      [ ! -f "$target" ] || continue
      echo "Downloading $repository/$file" >&2
      curl --fail --silent --show-error --location --retry 3 --create-dirs --output "$target.part" \
        "${HF_ENDPOINT:-https://huggingface.co}/$repository/resolve/main/$file" || stop "$repository/$file could not be downloaded."
      mv "$target.part" "$target"
    done
  done <tests/models.txt
}

# python_install FOLDER PACKAGE...
python_install() {
  [ ! -f "$1/.installed" ] || return 0
  has python3 || stop "Install Python 3, and run this again."
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
  touch "$1/.installed"
}

need_python_linters() {
  python_install "$CACHE/linters" ruff==0.17.8 mypy==2.5.0
}

need_actionlint() {
  has actionlint && return
  [ -n "$CONDA" ] || stop "Install actionlint, and run this again."
  conda_create "$CACHE/actionlint" actionlint=1.7.12
}

# For the test that opens our export.
need_numpy() {
  python_install "$CACHE/numpy" numpy
  export ATTNSCOPE_NUMPY=$CACHE/numpy/bin/python
}

# For the Python package's tests, the benchmark's comparison, and making the test fixtures again.
need_pytorch() {
  [ -z "${ATTNSCOPE_PYTHON:-}" ] || return 0
  export ATTNSCOPE_PYTHON=$CACHE/reference/bin/python
  local packages=(transformers safetensors pillow onnx)
  if [ -z "$CONDA" ]; then
    python_install "$CACHE/reference" torch "${packages[@]}"
  elif [ ! -f "$CACHE/reference/.installed" ]; then
    # PyPI's build for Linux brings gigabytes of GPU libraries.
    [ -x "$ATTNSCOPE_PYTHON" ] || conda_create "$CACHE/reference" python=3.12 pytorch-cpu pip
    "$ATTNSCOPE_PYTHON" -m pip install --quiet "${packages[@]}"
    touch "$CACHE/reference/.installed"
  fi
}

# A Python that sees that one's packages, and has the test tools too. The first may be the user's own, so it is left alone.
need_python_tests() {
  need_pytorch
  local folder=$CACHE/python-tests
  [ "$ATTNSCOPE_PYTHON" != "$folder/bin/python" ] || return 0
  local packages='import sysconfig; print(sysconfig.get_path("purelib"))'
  if [ "$(cat "$folder/.installed" 2>/dev/null)" != "$ATTNSCOPE_PYTHON" ]; then
    "$ATTNSCOPE_PYTHON" -m venv --clear "$folder"
    "$ATTNSCOPE_PYTHON" -c "$packages" >"$("$folder/bin/python" -c "$packages")/pytorch.pth"
    "$folder/bin/pip" install --quiet --disable-pip-version-check pytest anywidget jupyterlab
    echo "$ATTNSCOPE_PYTHON" >"$folder/.installed"
  fi
  export ATTNSCOPE_PYTHON=$folder/bin/python
}

# For timm. It is built against one PyTorch, whose minor version is 15 less, so it comes from where that did.
need_torchvision() {
  local folder=$CACHE/wild/vision
  [ ! -d "$folder" ] || return 0
  local version
  version=0.$("$ATTNSCOPE_PYTHON" -c 'import torch; print(int(torch.__version__.split(".")[1]) + 15)')
  if [ -z "$CONDA" ]; then
    "$ATTNSCOPE_PYTHON" -m pip install --quiet --no-deps --target "$folder" "torchvision==$version.*"
  else
    conda_create "$folder-conda" --no-deps "torchvision=$version.*=cpu_py312*"
    cp -r "$folder-conda/lib/python3.12/site-packages" "$folder"
  fi
}

# pip brings its own when it builds the package.
need_maturin() {
  has maturin || python_install "$CACHE/maturin" maturin==1.16.0
}

need_fuzzer() {
  has cargo-fuzz || cargo_install cargo-fuzz 0.13.2
}
