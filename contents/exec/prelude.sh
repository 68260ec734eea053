# What run.sh and one-off.sh share. $1 is the wanted shell.
# Variables start with kw_ to keep clear of the container's own.
kw_shell=${1:-$(command -v bash || echo sh)} kw_newline='
'
# timeout, and shells with job control, start process groups of their own. Send a signal to those
# groups of our session, and succeed if the session has any process but this script's.
# After a process's name, its stat line has the state ($2), the group ($4) and the session ($5).
kw_signal_strays() {
  read -r kw_self kw_line </proc/self/stat
  kw_alone=1
  for kw_stat in /proc/[0-9]*/stat; do
    read -r kw_line <"$kw_stat" && set -- "$1" ${kw_line##*) } || continue
    kw_pid=${kw_line%% *}
    [ "$5" = $$ ] && [ "$2" != Z ] && [ $kw_pid != $$ ] && [ $kw_pid != $kw_self ] || continue
    [ "$4" = $$ ] || kill -"$1" $kw_pid
    kw_alone=0
  done 2>/dev/null
  return $kw_alone
}
kw_pause() { sleep 0.1 2>/dev/null || sleep 1; }
