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
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run

  builds:
    name: ${{ matrix.name }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: least versions
            python: "3.10"
            command: bash .ci/minimum
          - name: Clang
            python: "3.13"
            command: sudo apt-get update && sudo apt-get install -y libomp-dev && CC=clang bash .ci/package
          - name: one lane, no OpenMP
            python: "3.12"
            command: FASTMS_OPENMP=0 CFLAGS=-DFASTMS_ONE_LANE bash .ci/package
          - name: sanitizers
            python: "3.11"
            command: bash .ci/sanitize
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: ${{ matrix.command }}
