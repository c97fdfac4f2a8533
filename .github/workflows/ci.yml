name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: bash .ci/run

  site:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python -m pip install "pip>=25.1" && python -m pip install -e . --group docs
      - run: python -m sphinx -W docs build/site
      - uses: actions/upload-artifact@v7
        with:
          name: site
          path: build/site

  builds:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: least versions
            python: "3.14"
            command: bash .ci/minimum
          - name: Clang
            python: "3.14"
            command: sudo apt-get update && sudo apt-get install -y libomp-dev && CC=clang bash .ci/package
          - name: one lane, no OpenMP
            python: "3.14"
            command: FASTMS_OPENMP=0 CFLAGS=-DFASTMS_ONE_LANE bash .ci/package
          - name: sanitizers
            python: "3.14"
            command: bash .ci/sanitize
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: ${{ matrix.command }}

  arm:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: mamba-org/setup-micromamba@v3
      - run: >-
          sudo apt-get update && sudo apt-get install -y --no-install-recommends
          gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
      - run: bash .ci/arm
