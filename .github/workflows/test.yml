name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    # .ci/run needs Debian and root, and some tests make network namespaces.
    container:
      image: rust:1.95.0-bookworm
      options: --init --privileged
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/setup-node@v6
        with: { node-version: 22 }
      - uses: mamba-org/setup-micromamba@v2
      - run: apt-get update -qq && apt-get install -qq --yes python3-venv
      - run: rustup component add clippy rustfmt
      - run: git config --global --add safe.directory "$PWD"
      - run: .ci/run

  macos:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/setup-node@v6
        with: { node-version: 22 }
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      # With CI set, a test that needs root or Linux would fail rather than skip.
      - run: env -u CI scripts/test

  windows:
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      - run: scripts/windows
