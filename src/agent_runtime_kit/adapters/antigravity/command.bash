# Bash reads this inside the sandbox, before each command of google-antigravity 0.1.22. The harness
# keeps only the last 8 KB of a quick command's output, and waits 5 seconds for what a command leaves
# behind. Its persistent terminals read ~/.bashrc, and save their variables in its own folder.
folder=${BASH_ENV%/*}/output && log=$folder/$$.log && unset BASH_ENV
line=${BASH_EXECUTION_STRING/'{ [ -f ~/.bashrc ] && . ~/.bashrc; } >/dev/null 2>&1; '/}
[[ $line =~ "$AGENT_RUNTIME_BRAIN"/[^/]+/.system_generated/terminals ]] &&
  line=${line//"$BASH_REMATCH"/$folder}
path=$PATH && PATH=/usr/bin:/bin:$PATH && unset AGENT_RUNTIME_BRAIN
while [ -e "$folder/../starts" ]; do sleep 0.01; done  # Another agent's file tool is at work.
# It also reads only a few MB a second, so it gets the start and the end of a flood.
# Under a low `ulimit -n`, bash leaves the pipes of >(...) on the first free descriptors.
exec 8> >(dd bs=1024 count=4096 <&0 2>/dev/null & trap "kill $!; exit" TERM; wait; exec tail -c 6000)
relay=$!
exec 9> >(trap '' PIPE XFSZ; ulimit -f 65536; exec tee "$log" >&8 2>/dev/null 8>&-) 8>&-
PATH=$path "$BASH" -c "$line" >&9 2>&1 9>&-
code=$? && exec 9>&- 2>/dev/null
for pause in 0.001 0.003 0.01 0.03 0.1 0.2 0.3 0.4; do kill -0 $relay && sleep $pause; done
kill $relay
read -rd '' -n 6000 <"$log" && printf '\n[The output, up to 64 MB, is in %s]\n' "$log"
# Between turns, the end of a command would start a model call whose refusal ends the conversation.
while [ -e "$folder/../exits" ]; do sleep 0.1; done
exit $code
