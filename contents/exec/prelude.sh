# What run.sh, visit.sh, one-off.sh and probe.sh share.
# Variables start with kw_ to keep clear of the container's own. Those that hold only our own ids,
# numbers and paths have no quotes, which keeps the URL short. Every shell in use has test -ef.
# shellcheck disable=SC2086,SC2046,SC2048,SC2231,SC2015,SC3013,SC2034,SC2317
kw_shell='' kw_limit=0 kw_pipe_test='' kw_leader=$$ kw_places='/dev/shm /tmp' kw_newline='
'
kw_signals='HUP INT QUIT TERM USR1 USR2 PIPE'
# run.sh needs these to keep a command's output.
kw_tools='cat dd tee wc tail rm'
# Our own processes hold this open, and the command's do not. That tells them apart.
exec 9</proc/uptime 6</dev/null
kw_has() { command -v $1 >/dev/null; }
kw_find_shell() { kw_shell=$(command -v "${1:-bash}" || { [ -z "$1" ] && command -v sh; }); }
# Succeed if $1 more processes may run at once.
kw_has_room() { [ $1 = 0 ] || (kw_has_room $(($1 - 1)) && :); }
kw_pause() { sleep 0.1 2>/dev/null || sleep 1; }
kw_clock() { IFS=. read -r kw_now kw_line </proc/uptime; }
kw_inspect() {
  kw_born=0
  read -r kw_line </proc/$1/stat || return
  set -- ${kw_line##*) }
  kw_state=$1 kw_parent=$2 kw_group=$3 kw_session=$4 kw_born=${20}
}
# Send the signal $1 to the command's processes, except the group $2. Succeed if it has any.
# timeout, and shells with job control, start groups of their own within our session.
kw_signal() {
  kw_none=1
  for kw_pid in /proc/[0-9]*; do
    kw_pid=${kw_pid##*/}
    kw_inspect $kw_pid && [ $kw_session = $kw_leader ] && [ $kw_state != Z ] &&
      ! [ /proc/$kw_pid/fd/9 -ef /proc/uptime ] || continue
    [ $kw_group = "$2" ] || kill -$1 $kw_pid
    kw_none=0
  done 2>/dev/null
  return $kw_none
}
# Read the input into the file $1, and leave it open as 6, with no name. A client that died looks
# like a clean end of file, so the size is counted. If the disk fills up, the rest is dropped.
kw_receive() {
  head -c $kw_size | (umask 077; cat >$1 || cat >/dev/null)
  [ $(wc -c <$1) = $kw_size ] && exec 6<$1 && kw_size=0
  rm -f $1
  [ $kw_size = 0 ]
}
kw_parses() { "$kw_shell" $kw_options -n -c "$1" </dev/null >/dev/null 2>&1; }
# A program that is no shell may take these options for something else, and accept any text.
kw_takes_options() { kw_parses : && ! kw_parses 'fi'; }
# Succeed if this container can run the command as it was asked to. If not, kw_why says why.
kw_check() {
  kw_why='time_limit: the image has no sleep program'
  [ $kw_limit = 0 ] || kw_has sleep || return
  if [ -z "$kw_options" ] || kw_takes_options; then return 0; fi
  kw_options=-e
  kw_why="$kw_shell has no -e to stop at a failure. Set shell to sh, and call it in the command"
  kw_takes_options || return
  kw_why="$kw_shell has no pipefail, so a failed pipe would pass for a success."
  kw_why="$kw_why Use bash in its place, or start the command with set +o pipefail"
  kw_parses "$kw_pipe_test"
}
