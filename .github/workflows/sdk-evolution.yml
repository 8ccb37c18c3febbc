name: SDK evolution

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

# This job runs downloaded code. Give it no model key, and no token that can write.
permissions:
  contents: read

jobs:
  judge:
    runs-on: ubuntu-24.04
    timeout-minutes: 360 # Each new release of an ACP agent runs the whole conformance suite.
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          python: "3.11"
          agents: true
      - run: scripts/setup
      - run: >-
          .venv/bin/python -m examples.sdk_evolution
          --inspect-candidates --release-notes --report-dir reports/weekly
        env:
          GH_TOKEN: ${{ github.token }}
      - if: ${{ !cancelled() }}
        run: cat reports/weekly/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: sdk-evolution
          path: reports/weekly
