# On a tag such as v0.2.0. Every package holds the one site that the tests have built. CONTRIBUTING.md has the setup.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  site:
    needs: test
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: pkg
          path: pkg
      - name: The tag is the version
        run: test "v$(node --print 'require("./pkg/package.json").version')" = "$GITHUB_REF_NAME"
      # npm accepts a trusted publisher only for the repository that the package names.
      - run: npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
        working-directory: pkg
      - run: |
          mkdir out
          npm pack ./pkg --pack-destination out
          (cd pkg/site && zip -r "../../out/attnscope-site-$GITHUB_REF_NAME.zip" . -x '*.ts')
      - uses: actions/upload-artifact@v7
        with:
          name: web
          path: out

  python:
    needs: site
    strategy:
      matrix:
        include:
          - { name: source, runner: ubuntu-latest, command: sdist, args: "" }
          - { name: linux-x86, runner: ubuntu-latest, command: build, args: --locked }
          - { name: linux-arm, runner: ubuntu-24.04-arm, command: build, args: --locked }
          - { name: macos, runner: macos-latest, command: build, args: --locked, target: universal2-apple-darwin }
          - { name: windows, runner: windows-latest, command: build, args: --locked }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          name: pkg
          path: pkg
      - run: cp -r pkg/site python/attnscope/site
        shell: bash
      - uses: PyO3/maturin-action@v1
        with:
          command: ${{ matrix.command }}
          args: ${{ matrix.args }} --out wheels
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: stable
      - uses: actions/upload-artifact@v7
        with:
          name: python-${{ matrix.name }}
          path: wheels

  # It can be run again after a failure: what is already published is passed over.
  publish:
    needs: [site, python]
    runs-on: ubuntu-latest
    environment: release
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: web
          path: web
      - uses: actions/download-artifact@v8
        with:
          pattern: python-*
          merge-multiple: true
          path: wheels
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
          skip-existing: true
      - uses: actions/setup-node@v7
        with:
          node-version: 24
      - run: npm view "attnscope@${GITHUB_REF_NAME#v}" version || npm publish ./web/attnscope-*.tgz
      - run: gh release create "$GITHUB_REF_NAME" web/* wheels/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
