# Run one command. $1 is the wanted shell.
# The first line of stdin has the exports and the command: in the URL they would reach audit
# logs, and in this script's arguments a command's own pkill -f would match.
# Variables start with kw_ to keep clear of the container's own.
kw_shell=${1:-$(command -v bash || echo sh)} kw_newline='
'
command -v "$kw_shell" >/dev/null || { echo "there is no shell $kw_shell" >&2; exit 78; }
echo kubernetes-workloads-ready
IFS= read -r kw_line || exit
eval "$kw_line"
exec 3<&0 4>&2 </dev/null 2>/dev/null
# A signal goes to the whole session ($5 of a stat line), because timeout and shells with job
# control start process groups ($4) of their own.
kw_signal() {
  for kw_stat in /proc/[0-9]*/stat; do
    read -r kw_line <"$kw_stat" && set -- "$1" ${kw_line##*) } &&
      [ "$5" = $$ ] && [ "$4" != $$ ] && kill -"$1" "${kw_line%% *}"
  done
  kill -"$1" -$$
}
# A container's process outlives its client, so a watcher waits for a second line, which means
# "kill". End of file means a lost connection. Nobody reads the output then, and a full pipe would
# freeze the command, so the watcher opens the pipes' other ends through /proc and empties them.
(
  trap '' TERM
  if read -r kw_line; then kw_signal TERM; sleep 5; kw_signal KILL
  else cat </proc/$$/fd/4 & exec cat </proc/$$/fd/1; fi
) <&3 >/dev/null 4>&- &
kw_watcher=$!
(exec "$kw_shell" -c "$1" 2>&4 3<&- 4>&-)
kw_code=$?
kill -KILL $kw_watcher
wait $kw_watcher
exit $kw_code
