# What run.sh, visit.sh, one-off.sh and probe.sh share. Our variables start with k_, so that they do
# not clash with the container's own. Those that hold only our own ids, numbers and paths are not
# quoted, which keeps the URL short. test -ef is not in POSIX, but every shell in use has it.
# shellcheck disable=SC2086,SC2046,SC2048,SC2231,SC2015,SC3013,SC2034,SC2317,SC2094
k_shell='' k_limit=0 k_pipe_test='' k_leader=$$ k_places='/dev/shm /tmp' k_newline='
'
k_signals='HUP INT QUIT TERM USR1 USR2 PIPE'
# run.sh needs these programs to keep a command's output.
k_tools='cat dd tee wc tail rm'
# Our own processes have /proc/uptime open as descriptor 9, and the command's processes do not. That
# is how k_signal tells them apart.
exec 9</proc/uptime 6</dev/null
k_has() { command -v $1 >/dev/null; }
k_find_shell() { k_shell=$(command -v "${1:-bash}" || { [ -z "$1" ] && command -v sh; }); }
# Succeed if $1 more processes may run at once.
k_has_room() { [ $1 = 0 ] || (k_has_room $(($1 - 1)) && :); }
k_pause() { sleep 0.1 2>/dev/null || sleep 1; }
k_clock() { IFS=. read -r k_now k_line </proc/uptime; }
k_inspect() {
  k_born=0
  read -r k_line </proc/$1/stat || return
  set -- ${k_line##*) }
  k_state=$1 k_parent=$2 k_group=$3 k_session=$4 k_born=${20}
}
# Send the signal $1 to each of the command's processes, except those in the process group $2.
# Succeed if the command has any process. They are found by their session, because timeout and
# shells with job control start process groups of their own.
k_signal() {
  k_none=1
  for k_pid in /proc/[0-9]*; do
    k_pid=${k_pid##*/}
    k_inspect $k_pid && [ $k_session = $k_leader ] && [ $k_state != Z ] &&
      ! [ /proc/$k_pid/fd/9 -ef /proc/uptime ] || continue
    [ $k_group = "$2" ] || kill -$1 $k_pid
    k_none=0
  done 2>/dev/null
  return $k_none
}
# Save the command's input in the file $1, open that as descriptor 6, and delete the file's name.
# The size is checked, because a client that died looks like a clean end of file. If the disk fills
# up, the rest of the input is read and dropped.
k_receive() {
  head -c $k_size | (umask 077; cat >$1 || cat >/dev/null)
  [ $(wc -c <$1) = $k_size ] && exec 6<$1 && k_size=0
  rm -f $1
  [ $k_size = 0 ]
}
k_parses() { "$k_shell" $k_options -n -c "$1" </dev/null >/dev/null 2>&1; }
# Succeed if the shell takes $k_options. A program that is no shell may accept any options and any
# text, so the shell must also refuse a text that is wrong.
k_takes_options() { k_parses : && ! k_parses 'fi'; }
# Succeed if this container can run the command with its time limit and shell options. If it cannot,
# k_why says why.
k_check() {
  k_why='time_limit: the image has no sleep program'
  [ $k_limit = 0 ] || k_has sleep || return
  if [ -z "$k_options" ] || k_takes_options; then return 0; fi
  k_options=-e
  k_why="$k_shell has no -e to stop at a failure. Set shell to sh, and call it in the command"
  k_takes_options || return
  k_why="$k_shell has no pipefail, so a failed pipe would pass for a success."
  k_why="$k_why Use bash in its place, or start the command with set +o pipefail"
  k_parses "$k_pipe_test"
}
