# Copy this file to .github/workflows/agent.yml, and fix_and_review.py to .github/.
name: Agent

on: pull_request

permissions: {}

concurrency:
  group: agent-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # This job has the model's key, and cannot write to GitHub.
  work:
    # Forks and Dependabot get no secrets.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository
      && github.actor != 'dependabot[bot]'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Allow the sandbox's user namespaces, which Ubuntu's AppArmor restricts
        run: |
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          sudo apt-get update
          sudo apt-get install --yes bubblewrap
      - name: Install the kit
        run: |
          python -m venv "$RUNNER_TEMP/kit"
          "$RUNNER_TEMP/kit/bin/pip" install "agent-runtime-kit[claude] @ git+$KIT_URL"
        env:
          KIT_URL: ${{ vars.AGENT_RUNTIME_KIT_URL }}
      - name: Install the project, since the agent is offline
        run: |
          python -m venv .venv
          .venv/bin/pip install --editable . pytest
      - name: Fix and review
        run: >-
          "$RUNNER_TEMP/kit/bin/python" -I .github/fix_and_review.py
          claude "pytest -q" "$BASE" "$RUNNER_TEMP/review"
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          BASE: ${{ github.event.pull_request.base.sha }}
      - uses: actions/upload-artifact@v7
        with:
          name: review
          path: ${{ runner.temp }}/review

  # This job can write to GitHub, and runs nothing from the pull request.
  post:
    needs: work
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: review
      - name: Post the review
        run: gh pr review "$NUMBER" --repo "$GITHUB_REPOSITORY" --comment --body-file review.md
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
