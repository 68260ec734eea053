# Run one command in a running container, and keep its exit code and last output for visit.sh. The
# command arrives on the first line of stdin, as the function k_become. In the URL it would reach
# audit logs, and in this script's arguments the command's own pkill -f would match this script.
k_find_shell "$5" || { echo "there is no shell $5" >&2; exit 78; }
k_grace=$2 k_linger=$3 k_container=$4 k_umask=$(umask) k_stopped=no k_output=whole k_lost=
exec 3<&0 4>&1 5>&2 2>/dev/null
umask 077
# This script needs up to 25 processes. If one of them failed to start, output or the exit code
# would be lost.
(k_has_room 31) || { echo "it may not start 32 more processes. Use place=one-off" >&5; exit 78; }

k_make_folder() {
  for k_tool in $k_tools; do k_has $k_tool || return; done
  k_inspect 1
  k_init=$k_born
  k_inspect $$
  for k_place in $k_places; do
    k_folder=$k_place/kubernetes-workloads-$k_id
    mkdir $k_folder && k_note $$ $k_born $k_init $k_grace && return
    rm -rf $k_folder
  done
  k_folder=
  false
}
k_may_start() {
  k_clock
  k_end=$((k_now + 20)) k_why=late
  IFS= read -r k_line && eval "$k_line" || return
  k_why=input
  [ $k_size = 0 ] || k_receive $k_folder/input && k_check || return
  k_why=late
  # Without a folder, no other step can cancel this start. So it is refused once so much time has
  # passed that another step may have taken the lock.
  [ "$k_folder" ] || { k_clock; [ $k_now -lt $k_end ]; return; }
  k_note started
  { read -r k_line; read -r k_line; } <$k_folder/notes && [ "$k_line" = started ]
}
# Pass on the stream $1, and keep at least its last 64 kB in the run's folder. Each file there is
# named after the position in the stream at which it starts.
k_keep() {
  k_total=0 k_start=0 k_old='' k_kept=$k_folder/$1
  # If the loop below cannot start its processes, a plain cat takes over, so that the command can
  # still write.
  trap 'kill -PROF $$; exec cat >&8' EXIT
  exec 8>&1
  while k_size=$(dd bs=16384 count=24 | tee -a $k_kept.$k_start /dev/fd/8 | wc -c)
    [ ${k_size:?} != 0 ]
  do
    [ $(((k_total += k_size) - k_start)) -ge 65536 ] || continue
    rm -f $k_old
    k_old=$k_kept.$k_start k_start=$k_total
  done
  trap - EXIT
  true >>$k_kept.$k_total
}
# Copy stdin to stdout until SIGURG says that the step no longer reads. From then on, drop the
# output, since a full pipe would freeze the command.
k_relay() {
  exec 8<&0
  cat <&8 &
  trap 'kill -KILL $!' URG
  wait $! || { trap '' URG; kill -URG $$; cat >/dev/null; wait; }
}
k_pass() { if [ "$k_folder" ]; then k_keep $1 | k_relay; elif k_has cat; then k_relay; fi; }
# Exit. No later step will remove the folder of an executor's command, so if $k_linger is set, wait
# that many seconds for the executor to come back, and then remove the folder.
k_leave() {
  while [ $k_linger != 0 ] && [ -d "$k_folder" ] && sleep 1; do
    [ $((k_linger -= 1)) != 0 ] || rm -rf $k_folder
  done
  wait
  exit $1
}

k_make_folder && echo kept
echo kubernetes-workloads-ready
k_may_start || { k_note cancelled; k_tell never "$k_why"; k_leave 78; }
exec </dev/null >/dev/null
# This script ignores these signals, so that a command may run kill 0 and still report its own exit
# code.
trap '' $k_signals
trap k_stopped=killed VTALRM
trap k_stopped=out-of-time ALRM
trap k_output=cut URG
trap k_lost=lost PROF
k_clock
k_began=$k_now
# The timer enforces the time limit. It also sends SIGURG once the step has been silent for 30
# seconds.
(
  k_silent=0 k_over=
  trap k_over=1 ALRM
  trap k_silent=0 WINCH
  while [ -z "$k_over" ] && k_has sleep; do
    sleep 1 &
    wait $! || kill -KILL $!
    [ $((k_silent += 1)) != 30 ] || kill -URG 0
    k_clock
    [ "$k_over" ] || [ $k_limit = 0 ] || [ $((k_now - k_began)) -le $k_limit ] || k_stop ALRM
  done
  wait
) 4>&- 5>&- &
k_timer=$!
# The watcher reads what the step sends. End of file means that the connection is lost.
(
  while read -r k_line; do
    case $k_line in
      kill) k_stop VTALRM ;;
      clear) rm -rf $k_folder; k_tell cleared >&4; exit ;;
    esac
    kill -WINCH $k_timer
  done
  kill -URG 0
) <&3 5>&- &
k_watcher=$!
k_code=$({ { {
  (
    trap - $k_signals
    umask $k_umask
    k_has cat || exec >&4 8>&5
    exec <&6 2>&8 3<&- 4>&- 5>&- 6<&- 7>&- 8>&- 9<&-
    k_become "$k_shell" $k_options
  )
  echo $? >&7
} | k_pass 1 >&4; } 8>&1 | k_pass 2 >&5; } 7>&1)
[ $k_stopped = no ] || while k_signal 0; do k_pause; done
trap '' URG ALRM VTALRM
k_output=${k_lost:-$k_output}
k_clock
k_ending="ended ${k_code:=137} $((k_now - k_began)) $k_stopped $k_container"
k_note $k_ending
kill -ALRM $k_timer
# The end is reported in the background, since a write to a lost connection would block.
{ k_tell $k_ending $k_output >&5; k_tell $k_ending $k_output >&4; } &
wait $k_watcher
k_inspect $! && [ $k_session = $$ ] && kill -KILL $!
k_leave $k_code
