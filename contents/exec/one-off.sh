# The main process of a one-off pod: wait for the command on stdin, and run it.
# Until the command starts, the pod's termination message says that it has not.
echo kubernetes-workloads-never-started >/dev/termination-log || exit 78
k_refuse() { echo "$1" >>/dev/termination-log; exit 78; }
# The step takes these out of the log, and knows by them whether it is whole.
k_marker() { echo kubernetes-workloads-$1; }
k_find_shell "$2" || k_refuse "there is no shell $2"
k_grace=$1
trap 'exit 78' ALRM TERM
(sleep 60 && kill -ALRM $$) 2>/dev/null &
IFS= read -r k_line || exit 78
trap : ALRM
kill $! 2>/dev/null
eval "$k_line"
for k_place in $k_places; do [ -w $k_place ] && break; done
[ $k_size = 0 ] || k_receive $k_place/kubernetes-workloads-input 2>/dev/null ||
  k_refuse "its input was cut off, or does not fit in $k_place"
k_check || k_refuse "$k_why"
(k_has_room 9) 2>/dev/null || k_refuse "it may not start 10 more processes"
# This process waits for one that only stands still, since the command may leave no room for more.
(while k_inspect self; do kill -STOP ${k_line%% *}; done) &
k_waiter=$! k_its_group=0 k_stopped='' k_code=137
trap 'exit $k_code' EXIT
# The kubelet signals only this process.
trap k_stopped=1 TERM
: >/dev/termination-log
k_marker start
if [ $k_limit != 0 ]; then
  # The container ends with this process, so ALRM does for KILL.
  trap exit ALRM
  (
    trap '' TERM
    sleep $k_limit
    echo kubernetes-workloads-out-of-time >/dev/termination-log
    kill -TERM $$
    sleep $k_grace
    kill -ALRM $$
  ) &
  k_timer=$!
fi
# A keeper runs the command and notes its exit code. The log has one stream, so one pipe will do.
k_keeper="trap : $k_signals; "'(exec "$@" 2>&1 9<&-)
printf "\nkubernetes-workloads-code $?\n" >>/dev/termination-log; kill -KILL '$k_waiter
# In a session of its own, the command's kill 0 cannot pass for the kubelet's TERM.
k_setsid=$(command -v setsid)
exec 4>&1 2>/dev/null
# What a shell starts with & ignores INT and QUIT for good. So the keeper kills its parent instead.
k_keeper=$( (
  k_inspect self
  echo ${k_line%% *}
  exec <&6 >&4 4>&- 6<&-
  kill -KILL $k_parent
  k_become $k_setsid "$k_shell" -c "$k_keeper" sh "$k_shell" $k_options
); :)
[ -z "$k_setsid" ] || k_leader=$k_keeper k_its_group=-$k_keeper
k_is_kept() { k_inspect $k_keeper && [ $k_state != Z ]; }
(while k_is_kept; do sleep 1 || exit; done; kill -KILL $k_waiter) &
trap 'trap "" TERM; k_stopped=1; kill -TERM $k_its_group; k_signal TERM $k_leader' TERM
[ -z "$k_stopped" ] || kill -TERM $$
while kill -0 $k_waiter; do wait $k_waiter; done
while read -r k_name k_count; do
  [ "$k_name" != kubernetes-workloads-code ] || k_code=$k_count
done </dev/termination-log
[ $k_limit = 0 ] || [ "$k_stopped" ] || kill -KILL $k_timer
# A runtime may notice too late that the kernel killed a process for its memory, so ask the kernel.
for k_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
  while read -r k_name k_count; do
    [ $k_code = 137 ] && [ "$k_name" = oom_kill ] && [ "$k_count" != 0 ] &&
      printf OOMKilled >/dev/termination-log
  done <$k_file
done
if [ -z "$k_stopped" ]; then
  # Whatever ends the pod from here on, this exit code counts.
  [ $k_code = 137 ] || echo kubernetes-workloads-ended $k_code >/dev/termination-log
  # containerd drops what is still on its way to the log when this process ends. So stay until
  # the step answers that it has seen the end, or for a moment if its connection is lost.
  trap exit ALRM TERM PIPE
  (sleep 10; kill -ALRM $$) &
  k_marker end
  read -r k_line || sleep 2
  exit
fi
# Work that was interrupted is not done, even if it exits 0.
[ $k_code != 0 ] || k_code=143
# The container ends with this process, so let the command's children save their place.
while k_signal 0; do k_pause; done
# Waiting for an answer could outlast the grace period, and cost the exit code.
k_marker end
