# Run one command in a container that is already there.
# The first line of stdin has the exports and the command: in the URL they would reach audit
# logs, and in this script's arguments a command's own pkill -f would match.
command -v "$kw_shell" >/dev/null || { echo "there is no shell $kw_shell" >&2; exit 78; }
echo kubernetes-workloads-ready
IFS= read -r kw_line || exit
eval "$kw_line"
exec 3<&0 4>&2 </dev/null 2>/dev/null
# A command may signal its whole group, as with kill 0, and still choose its exit code.
trap : HUP INT QUIT TERM USR1 USR2
# A container's process outlives its client, so a watcher waits for a second line, which means
# "kill". End of file means a lost connection. Nobody reads the output then, and a full pipe would
# freeze the command, so the watcher opens the pipes' other ends through /proc and empties them.
(
  trap '' HUP INT QUIT TERM USR1 USR2
  if read -r kw_line; then
    trap '' ALRM
    kill -TERM -$$
    kw_signal_strays TERM
    for kw_second in 1 2 3 4 5; do kw_signal_strays 0 || exit 99; sleep 1; done
    kw_signal_strays KILL
    kill -KILL -$$
  fi
  cat </proc/$$/fd/4 & exec cat </proc/$$/fd/1
) <&3 >/dev/null 4>&- &
kw_watcher=$!
(exec "$kw_shell" -c "$1" 2>&4 3<&- 4>&-)
kw_code=$?
# The runtime reports the end only once the output is closed. Until then a kill must be heard.
kw_output_is_held() {
  for kw_fd in /proc/[0-9]*/fd/[12]; do
    case $kw_fd in /proc/$$/*) continue ;; esac
    if [ "$kw_fd" -ef /proc/$$/fd/1 ] || [ "$kw_fd" -ef /proc/$$/fd/4 ]; then return; fi
  done
  false
}
while kw_output_is_held; do kw_pause || break; done
kill -ALRM $kw_watcher
wait $kw_watcher
[ $? != 99 ] || exit 143
exit $kw_code
