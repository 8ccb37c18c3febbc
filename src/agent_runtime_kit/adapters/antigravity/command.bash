# Bash reads this inside the sandbox, before each command of google-antigravity 0.1.22. The harness
# keeps only the last 8 KB of a quick command's output, and hangs up on what the command leaves
# running. Its persistent terminals read ~/.bashrc, and save their variables in its own folder.
folder=${BASH_ENV%/*}/output && log=$folder/$$.log && unset BASH_ENV
line=${BASH_EXECUTION_STRING/'{ [ -f ~/.bashrc ] && . ~/.bashrc; } >/dev/null 2>&1; '/}
line=${line//"$AGENT_RUNTIME_TERMINALS"/$folder} && unset AGENT_RUNTIME_TERMINALS
exec 4>&1 5<&0
{ read -r code; read -rt 1; } < <(
    exec 3>&1
    { "$BASH" -c "$line" <&5 2>&1 3>&- 4>&- 5<&-; echo $? >&3; } | command -p tee "$log" >&4 2>&-
)
read -rd '' -n 6000 2>&- <"$log" && printf '\n[The whole output is in %s]\n' "$log"
exit "${code:-137}"
