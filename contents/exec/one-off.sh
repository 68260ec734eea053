# The main process of a one-off pod. It waits for the command on stdin, and runs it. Until the
# command starts, the pod's termination message says that it never started.
echo kubernetes-workloads-never-started >/dev/termination-log || exit 78
k_refuse() { echo "$1" >>/dev/termination-log; exit 78; }
# A marker before and after the output lets the step see whether the log is whole.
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
# The command may use up all the processes that the container may have. So the process that this
# script waits for is started now. It does nothing but stay stopped until it is killed.
(while k_inspect self; do kill -STOP ${k_line%% *}; done) &
k_waiter=$! k_its_group=0 k_stopped='' k_code=137
trap 'exit $k_code' EXIT
# When the pod is stopped, the kubelet signals only this process. Note the signal now, and pass it
# on once the command runs.
trap k_stopped=1 TERM
: >/dev/termination-log
k_marker start
if [ $k_limit != 0 ]; then
  # The container ends when this process exits, so an exit on ALRM has the effect of SIGKILL.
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
# The keeper is a shell that runs the command and notes its exit code. It joins stderr to stdout,
# since a pod's log is a single stream anyway.
k_keeper="trap : $k_signals; "'(exec "$@" 2>&1 9<&-)
printf "\nkubernetes-workloads-code $?\n" >>/dev/termination-log; kill -KILL '$k_waiter
# The command gets a session of its own. Otherwise its kill 0 would reach this script, and look like
# the kubelet's SIGTERM.
k_setsid=$(command -v setsid)
exec 4>&1 2>/dev/null
# A process that is started with & ignores SIGINT and SIGQUIT for good, and so would the command. To
# run in the background without &, the keeper kills the subshell that is waiting for it.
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
# The runtime may not notice in time that a process ran out of memory, so ask the kernel.
for k_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
  while read -r k_name k_count; do
    [ $k_code = 137 ] && [ "$k_name" = oom_kill ] && [ "$k_count" != 0 ] &&
      printf OOMKilled >/dev/termination-log
  done <$k_file
done
if [ -z "$k_stopped" ]; then
  # Once this is written, the exit code counts, even if the pod is stopped right afterwards.
  [ $k_code = 137 ] || echo kubernetes-workloads-ended $k_code >/dev/termination-log
  # containerd drops what is still on its way to the log when this process ends. So stay until
  # the step answers that it has seen the end, or for a moment if its connection is lost.
  trap exit ALRM TERM PIPE
  (sleep 10; kill -ALRM $$) &
  k_marker end
  read -r k_line || sleep 2
  exit
fi
# The command was told to stop, so its exit code 0 does not prove that its work is done.
[ $k_code != 0 ] || k_code=143
# The container ends with this process, so wait while the command's children shut down.
while k_signal 0; do k_pause; done
# This time, do not wait for the step's answer. If the grace period ran out meanwhile, the exit code
# would be lost.
k_marker end
