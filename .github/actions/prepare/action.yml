name: Prepare
description: Python, the pinned uv, and a machine on which the sandboxes can start.

inputs:
  python:
    description: The version of Python.
    required: true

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
