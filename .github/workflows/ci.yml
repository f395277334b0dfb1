name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "41 3 * * 0"

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  all:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    env:
      COWORK_TEST_THOROUGH: ${{ github.event_name == 'schedule' && 1 || 0 }}
    # .ci/run wants root on Debian, and starts container engines of its own, which cannot store on an overlay.
    container:
      image: rust:1.95-bookworm
      options: --privileged --init
      volumes: [/var/lib/cowork-ci, /var/lib/cowork-ci-kubernetes, /home]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          rustup component add clippy rustfmt
          apt-get update -qq && apt-get install -y -qq python3-venv
      - run: .ci/run

  # The job above sees only the code for Linux on x86-64.
  other-platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal --component clippy --target aarch64-unknown-linux-musl
      - run: cargo +1.95 clippy --locked --all-targets -- -D warnings

  action:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: ubuntu-24.04, rerun: "true"}
          - {os: ubuntu-24.04-arm, rerun: "true"}
          # A Mac runner has no container engine.
          - {os: macos-15, rerun: "false"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - if: runner.os == 'macOS'
        run: rustup target add aarch64-unknown-linux-musl
      - run: cargo build --locked --bin cowork
      - uses: ./
        with:
          version: target/debug/cowork
          path: examples/cassettes
          rerun: ${{ matrix.rerun }}
          fail-on-skill-drift: true
