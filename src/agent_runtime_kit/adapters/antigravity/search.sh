#!/bin/sh
# The harness's git and grep, for the search of google-antigravity 0.1.22. They run in the sandbox.
case ${0##*/}:$1 in
  git:grep) set -- git -c core.fsmonitor=false "$@" ;;
  grep:*) set -- grep -s --exclude-dir=.git --exclude-dir=.venv --exclude-dir=node_modules "$@" ;;
  *) exit 127 ;;
esac
BASH_ENV= exec "${0%/*}/bash" -c 'command -p "$@"' search "$@"
