# Builds the packages, tries them, and for a tag leaves them in a draft release. It uploads to no registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, glibc: ".2.17" }
          - { runner: ubuntu-24.04, target: aarch64-unknown-linux-gnu, glibc: ".2.17" }
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04, target: aarch64-unknown-linux-musl }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { runner: windows-2025, target: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      GLIBC: ${{ matrix.glibc }}
      # The oldest that the wheels' tags promise.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
      # So that Windows needs no Visual C++ runtime.
      RUSTFLAGS: ${{ contains(matrix.target, 'windows') && '-C target-feature=+crt-static' || '' }}
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install --profile minimal --target "$TARGET" "$RUSTUP_TOOLCHAIN"
      - if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          source "$RUNNER_TEMP/zig/bin/activate"
          pip install cargo-zigbuild==0.24.1 ziglang==0.17.1
          cargo zigbuild --release --locked --bin rollcall --target "$TARGET$GLIBC"
      - if: runner.os != 'Linux'
        run: cargo build --release --locked --bin rollcall --target "$TARGET"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: |
            target/${{ matrix.target }}/release/rollcall
            target/${{ matrix.target }}/release/rollcall.exe
          if-no-files-found: error

  package:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v8
        with: { path: built }
      - run: pipx install wheel==0.48.0
      - run: |
          chmod +x built/*/rollcall*
          binaries=(x86_64-unknown-linux-gnu=built/x86_64-unknown-linux-gnu/rollcall)
          for binary in built/*/rollcall*; do binaries+=("$(basename "$(dirname "$binary")")=$binary"); done
          scripts/package "${binaries[@]}"
      - if: github.ref_type == 'tag'
        name: The tag is the version in Cargo.toml
        run: test -f "target/packages/mcp-rollcall-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v7
        with: { name: packages, path: target/packages }

  try:
    needs: package
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025, windows-11-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v8
        with: { name: packages }
      - uses: actions/setup-node@v6
        with: { node-version: 22 }
      - uses: actions/setup-python@v6
        with: { python-version: "3.13" }
      - run: pip install uv==0.14.0
      - name: npx and uvx each leave a lasting copy
        run: |
          for launcher in "npx --yes file:$(echo mcp-rollcall-*.tgz)" "uvx --no-index --find-links . mcp-rollcall"; do
            $launcher install claude-code
            ~/.local/share/rollcall/bin/rollcall --version
            rm -r ~/.local/share/rollcall
          done
      - if: runner.os == 'Linux'
        name: It runs on glibc 2.17 and on Alpine
        run: |
          tar xf rollcall-*-"$(uname -m)"-unknown-linux-gnu.tar.gz --strip-components=1
          docker run --rm -v "$PWD:/packages" "quay.io/pypa/manylinux2014_$(uname -m)" /packages/rollcall --version
          docker run --rm -v "$PWD:/packages" node:22-alpine npx --yes "file:/packages/$(echo mcp-rollcall-*.tgz)" --version

  draft:
    if: github.ref_type == 'tag'
    needs: [test, try]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with: { name: packages }
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." ./*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
