name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archives:
    strategy:
      matrix:
        include:
          - {os: ubuntu-24.04, processor: x86_64}
          - {os: ubuntu-24.04-arm, processor: aarch64}
          - {os: macos-15-intel, processor: x86_64}
          - {os: macos-15, processor: aarch64}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      # The sandbox's guest is a static Linux program, on a Mac too.
      - run: rustup target add ${{ matrix.processor }}-unknown-linux-musl
      - if: runner.os == 'Linux'
        run: packaging/build-linux.sh
      - if: runner.os == 'macOS'
        run: cargo build --locked --profile dist --bins
      - name: The tag is the version
        run: test "v$(target/dist/cowork --version)" = "$GITHUB_REF_NAME"
      - name: A first test passes
        run: |
          target/dist/cowork init examples/plugins/expenses --out "$RUNNER_TEMP/scenarios"
          target/dist/cowork replay examples/cassettes
          if [ "$RUNNER_OS" = Linux ]; then
            sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
            target/dist/cowork run "$RUNNER_TEMP/scenarios"
          fi
      - run: packaging/archive.sh
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/packages/cowork-*

  sdks:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: python3 -m pip wheel --no-deps --wheel-dir target/packages ./sdk/python
      - run: npm ci && npm pack --pack-destination ../../target/packages
        working-directory: sdk/typescript
      - run: packaging/vsix.sh
      - run: cargo package --locked -p cowork-proto -p cowork-sdk && cp target/package/*.crate target/packages
      - uses: actions/upload-artifact@v4
        with:
          name: sdks
          path: target/packages/*

  publish:
    needs: [archives, sdks]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: packages
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" packages/* --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
