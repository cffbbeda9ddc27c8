# Tests each push. The site that has passed is kept, so that Pages and a release ship the very build that was tested.
name: Test

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
      # A release builds from nothing, so that no other run has a hand in what is published.
      - if: github.ref_type != 'tag'
        uses: actions/cache@v6
        with:
          path: ~/.cache/attnscope
          key: dev-${{ hashFiles('Cargo.lock', 'tools/setup.sh', 'tests/models.txt') }}
      - run: .ci/run
      - uses: actions/upload-artifact@v7
        with:
          name: pkg
          path: pkg
