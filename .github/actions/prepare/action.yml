name: Prepare
description: Python, the pinned uv, a machine on which the sandboxes can start, and the ACP agents.

inputs:
  python:
    description: The version of Python.
    required: true
  agents:
    description: Whether to install Node and the pinned ACP agents.
    default: "false"

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python }}
    - run: python -m pip install --constraint constraints.txt uv
      shell: bash
    - name: Allow user namespaces, which bubblewrap needs and Ubuntu's AppArmor restricts
      if: runner.os == 'Linux'
      run: |
        sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
        sudo apt-get update
        sudo apt-get install --yes bubblewrap
      shell: bash
    - uses: mamba-org/setup-micromamba@v2
      if: inputs.agents == 'true'
      with:
        init-shell: none
    - name: Install the ACP agents. With ACP_CASES set, a missing one fails its tests
      if: inputs.agents == 'true'
      run: |
        scripts/agents >> "$GITHUB_PATH"
        echo "ACP_CASES=${ACP_CASES:-sample}" >> "$GITHUB_ENV"
      shell: bash
