name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest
          - os: ubuntu-24.04-arm
          # The release that scikit-learn bundles. Later ones export the functions that put threads
          # to sleep as weak symbols, which macOS binds to PyTorch's copy, and the process crashes.
          - os: macos-latest
            libomp: "11.1.0"
          - os: macos-15-intel
            libomp: "11.1.0"
          - os: windows-latest
            libomp: "22.1"
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - if: matrix.libomp
        id: libomp
        uses: mamba-org/setup-micromamba@v3
        with:
          environment-name: libomp
          create-args: --channel conda-forge llvm-openmp=${{ matrix.libomp }}
          init-shell: none
      - if: matrix.libomp
        name: Put the runtime's licence in the wheel
        shell: bash
        run: cp "$(find ~/micromamba/pkgs -ipath '*llvm-openmp*/LICENSE.TXT' -print -quit)" LICENSE.libomp
      - run: python -m pip install "cibuildwheel>=4.4,<5"
      - run: python -m cibuildwheel --output-dir dist
        env:
          LIBOMP: ${{ steps.libomp.outputs.environment-path }}
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.os }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz
