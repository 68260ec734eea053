# The main process of a one-off pod: wait for the command on stdin, and run it.
# Until the command starts, the pod's termination message says that it has not.
echo kubernetes-workloads-never-started >/dev/termination-log || exit 78
kw_refuse() { echo "$1" >>/dev/termination-log; exit 78; }
# The step takes these out of the log, and knows by them whether it is whole.
kw_marker() { echo kubernetes-workloads-$1; }
kw_find_shell "$2" || kw_refuse "there is no shell $2"
kw_grace=$1
trap 'exit 78' ALRM TERM
(sleep 60 && kill -ALRM $$) 2>/dev/null &
IFS= read -r kw_line || exit 78
trap : ALRM
kill $! 2>/dev/null
eval "$kw_line"
for kw_place in $kw_places; do [ -w $kw_place ] && break; done
[ $kw_size = 0 ] || kw_receive $kw_place/kubernetes-workloads-input 2>/dev/null ||
  kw_refuse "its input was cut off, or does not fit in $kw_place"
kw_check || kw_refuse "$kw_why"
(kw_has_room 9) 2>/dev/null || kw_refuse "it may not start 10 more processes"
# This process waits for one that only stands still, since the command may leave no room for more.
(while kw_inspect self; do kill -STOP ${kw_line%% *}; done) &
kw_waiter=$! kw_its_group=0 kw_stopped='' kw_code=137
trap 'exit $kw_code' EXIT
# The kubelet signals only this process.
trap kw_stopped=1 TERM
: >/dev/termination-log
kw_marker start
if [ $kw_limit != 0 ]; then
  # The container ends with this process, so ALRM does for KILL.
  trap exit ALRM
  (
    trap '' TERM
    sleep $kw_limit
    echo kubernetes-workloads-out-of-time >/dev/termination-log
    kill -TERM $$
    sleep $kw_grace
    kill -ALRM $$
  ) &
  kw_timer=$!
fi
# A keeper runs the command and notes its exit code. The log has one stream, so one pipe will do.
kw_keeper="trap : $kw_signals; "'(exec "$@" 2>&1 9<&-)
printf "\nkubernetes-workloads-code $?\n" >>/dev/termination-log; kill -KILL '$kw_waiter
# In a session of its own, the command's kill 0 cannot pass for the kubelet's TERM.
kw_setsid=$(command -v setsid)
exec 4>&1 2>/dev/null
# What a shell starts with & ignores INT and QUIT for good. So the keeper kills its parent instead.
kw_keeper=$( (
  kw_inspect self
  echo ${kw_line%% *}
  exec <&6 >&4 4>&- 6<&-
  kill -KILL $kw_parent
  kw_become $kw_setsid "$kw_shell" -c "$kw_keeper" sh "$kw_shell" $kw_options
); :)
[ -z "$kw_setsid" ] || kw_leader=$kw_keeper kw_its_group=-$kw_keeper
kw_is_kept() { kw_inspect $kw_keeper && [ $kw_state != Z ]; }
(while kw_is_kept; do sleep 1 || exit; done; kill -KILL $kw_waiter) &
trap 'trap "" TERM; kw_stopped=1; kill -TERM $kw_its_group; kw_signal TERM $kw_leader' TERM
[ -z "$kw_stopped" ] || kill -TERM $$
while kill -0 $kw_waiter; do wait $kw_waiter; done
while read -r kw_name kw_count; do
  [ "$kw_name" != kubernetes-workloads-code ] || kw_code=$kw_count
done </dev/termination-log
[ $kw_limit = 0 ] || [ "$kw_stopped" ] || kill -KILL $kw_timer
# A runtime may notice too late that the kernel killed a process for its memory, so ask the kernel.
for kw_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
  while read -r kw_name kw_count; do
    [ $kw_code = 137 ] && [ "$kw_name" = oom_kill ] && [ "$kw_count" != 0 ] &&
      printf OOMKilled >/dev/termination-log
  done <$kw_file
done
if [ -z "$kw_stopped" ]; then
  # Whatever ends the pod from here on, this exit code counts.
  [ $kw_code = 137 ] || echo kubernetes-workloads-ended $kw_code >/dev/termination-log
  # containerd drops what is still on its way to the log when this process ends. So stay until
  # the step answers that it has seen the end, or for a moment if its connection is lost.
  trap exit ALRM TERM PIPE
  (sleep 10; kill -ALRM $$) &
  kw_marker end
  read -r kw_line || sleep 2
  exit
fi
# Work that was interrupted is not done, even if it exits 0.
[ $kw_code != 0 ] || kw_code=143
# The container ends with this process, so let the command's children save their place.
while kw_signal 0; do kw_pause; done
# Waiting for an answer could outlast the grace period, and cost the exit code.
kw_marker end
