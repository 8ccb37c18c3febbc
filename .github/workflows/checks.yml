name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  lane:
    name: ${{ matrix.lane }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.lane == 'macos' && 'macos-latest' || 'ubuntu-24.04' }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        lane: [core, all, lowest, lowest-core]
        python: ["3.11", "3.12", "3.13"]
        include:
          - lane: macos
            python: "3.13"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          python: ${{ matrix.python }}
          agents: ${{ matrix.lane == 'all' || matrix.lane == 'lowest' }}
      - uses: temporalio/setup-temporal@v0
        if: matrix.lane == 'all' || matrix.lane == 'lowest'
      - run: scripts/lane ${{ matrix.lane }} "$(command -v python)" --numprocesses auto --dist worksteal
