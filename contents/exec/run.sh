# Run one command in a container that is already there, and keep its end for a later visit.
# The first line of stdin defines kw_become, which is the command: in the URL it would reach audit
# logs, and in this script's arguments a command's own pkill -f would match.
kw_find_shell "$4" || { echo "there is no shell $4" >&2; exit 78; }
kw_grace=$2 kw_linger=$3 kw_umask=$(umask) kw_stopped=no kw_output=whole kw_lost=
exec 3<&0 4>&1 5>&2 2>/dev/null
umask 077
# This script needs up to 25 processes. If one failed to start, output or the exit code would be lost.
(kw_has_room 31) || { echo "it may not start 32 more processes. Use place=one-off" >&5; exit 78; }

kw_make_folder() {
  for kw_tool in $kw_tools; do kw_has $kw_tool || return; done
  kw_inspect 1
  kw_init=$kw_born
  kw_inspect $$
  for kw_place in $kw_places; do
    kw_folder=$kw_place/kubernetes-workloads-$kw_id
    mkdir $kw_folder && kw_note $$ $kw_born $kw_init $kw_grace && return
    rm -rf $kw_folder
  done
  kw_folder=
  false
}
kw_may_start() {
  kw_clock
  kw_end=$((kw_now + 20)) kw_why=late
  IFS= read -r kw_line && eval "$kw_line" || return
  kw_why=input
  [ $kw_size = 0 ] || kw_receive $kw_folder/input && kw_check || return
  kw_why=late
  # With no notes, only the clock can stop a start after another step has taken the lock.
  [ "$kw_folder" ] || { kw_clock; [ $kw_now -lt $kw_end ]; return; }
  kw_note started
  { read -r kw_line; read -r kw_line; } <$kw_folder/notes && [ "$kw_line" = started ]
}
# Pass on the stream $1, and keep its last 64 kB or more, in files named by where they start.
kw_keep() {
  kw_total=0 kw_start=0 kw_old=
  # If the command leaves no room for these processes, it must still be able to write.
  trap 'kill -PROF $$; exec cat >&8' EXIT
  exec 8>&1
  while kw_size=$(dd bs=16384 count=24 | tee -a $kw_folder/$1.$kw_start /dev/fd/8 | wc -c)
    [ ${kw_size:?} != 0 ]
  do
    [ $(((kw_total += kw_size) - kw_start)) -ge 65536 ] || continue
    rm -f $kw_old
    kw_old=$kw_folder/$1.$kw_start kw_start=$kw_total
  done
  trap - EXIT
  true >>$kw_folder/$1.$kw_total
}
# URG means that nobody reads any more. A full pipe would then freeze the command, so drain it.
kw_relay() {
  exec 8<&0
  cat <&8 &
  trap 'kill -KILL $!' URG
  wait $! || { trap '' URG; kill -URG $$; cat >/dev/null; wait; }
}
kw_pass() { if [ "$kw_folder" ]; then kw_keep $1 | kw_relay; elif kw_has cat; then kw_relay; fi; }
# No later step looks for an executor's folder, so remove it after $kw_linger seconds.
kw_leave() {
  while [ $kw_linger != 0 ] && [ -d "$kw_folder" ] && sleep 1; do
    [ $((kw_linger -= 1)) != 0 ] || rm -rf $kw_folder
  done
  wait
  exit $1
}

kw_make_folder && echo kept
echo kubernetes-workloads-ready
kw_may_start || { kw_note cancelled; kw_tell never "$kw_why"; kw_leave 78; }
exec </dev/null >/dev/null
# A command may signal its whole group, as with kill 0, and still choose its exit code.
trap '' $kw_signals
trap kw_stopped=killed VTALRM
trap kw_stopped=out-of-time ALRM
trap kw_output=cut URG
trap kw_lost=lost PROF
kw_clock
kw_began=$kw_now
# The timer keeps the time limit, and gives up on a client that has been silent for 30 seconds.
(
  kw_silent=0 kw_over=
  trap kw_over=1 ALRM
  trap kw_silent=0 WINCH
  while [ -z "$kw_over" ] && kw_has sleep; do
    sleep 1 &
    wait $! || kill -KILL $!
    [ $((kw_silent += 1)) != 30 ] || kill -URG 0
    kw_clock
    [ "$kw_over" ] || [ $kw_limit = 0 ] || [ $((kw_now - kw_began)) -le $kw_limit ] || kw_stop ALRM
  done
  wait
) 4>&- 5>&- &
kw_timer=$!
# The watcher hears the client. End of file means that the connection is lost.
(
  while read -r kw_line; do
    case $kw_line in
      kill) kw_stop VTALRM ;;
      clear) rm -rf $kw_folder; kw_tell cleared >&4; exit ;;
    esac
    kill -WINCH $kw_timer
  done
  kill -URG 0
) <&3 5>&- &
kw_watcher=$!
kw_code=$({ { {
  (
    trap - $kw_signals
    umask $kw_umask
    kw_has cat || exec >&4 8>&5
    exec <&6 2>&8 3<&- 4>&- 5>&- 6<&- 7>&- 8>&- 9<&-
    kw_become "$kw_shell" $kw_options
  )
  echo $? >&7
} | kw_pass 1 >&4; } 8>&1 | kw_pass 2 >&5; } 7>&1)
[ $kw_stopped = no ] || while kw_signal 0; do kw_pause; done
trap '' URG ALRM VTALRM
kw_output=${kw_lost:-$kw_output}
kw_clock
kw_ending="ended ${kw_code:=137} $((kw_now - kw_began)) $kw_stopped"
kw_note $kw_ending
kill -ALRM $kw_timer
# The end is told in the background, since a write to a lost connection would block.
{ kw_tell $kw_ending $kw_output >&5; kw_tell $kw_ending $kw_output >&4; } &
wait $kw_watcher
kw_inspect $! && [ $kw_session = $$ ] && kill -KILL $!
kw_leave $kw_code
