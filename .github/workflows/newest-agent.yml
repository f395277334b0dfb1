name: Newest agent

# Desktop takes up a published agent within weeks, so a failure here is early notice.
on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:
    inputs:
      version:
        description: The agent's version
        default: latest

permissions:
  contents: read

jobs:
  examples:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: cargo build --locked --bin cowork
      # The native sandbox needs user namespaces.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/newest-agent.sh "$VERSION"
        env:
          VERSION: ${{ inputs.version || 'latest' }}
