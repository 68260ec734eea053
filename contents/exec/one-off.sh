# The main process of a one-off pod: wait for the command on stdin, and run it.
# Until the command starts, the pod's termination message says that it has not.
echo kubernetes-workloads-never-started >/dev/termination-log || exit 78
kw_refuse() { echo "$1" >>/dev/termination-log; exit 78; }
# The step takes these out of the log, and knows by them whether it is whole.
kw_marker() { echo kubernetes-workloads-$1; }
kw_shell=$(command -v "${2:-bash}" || { [ -z "$2" ] && command -v sh; }) ||
  kw_refuse "there is no shell $2"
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
: >/dev/termination-log
kw_marker start
if [ $kw_limit != 0 ]; then
  # The container ends with this process, so ALRM does for KILL.
  trap 'exit 137' ALRM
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
# The log has one stream anyway, and one pipe keeps its lines in order.
(exec <&6 2>&1 6<&- 9<&-; kw_become "$kw_shell" $kw_options) &
kw_command=$! kw_stopped=
# The kubelet signals only this process.
trap 'trap "" TERM; kw_stopped=1; kill -TERM 0; kw_signal TERM $$' TERM
exec 2>/dev/null
wait $kw_command
kw_code=$?
[ $kw_limit = 0 ] || [ "$kw_stopped" ] || kill -KILL $kw_timer
# A runtime may notice too late that the kernel killed a process for its memory, so ask the kernel.
for kw_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
  while read -r kw_name kw_count; do
    [ $kw_code = 137 ] && [ "$kw_name" = oom_kill ] && [ "$kw_count" != 0 ] &&
      printf OOMKilled >/dev/termination-log
  done <$kw_file
done
if [ -z "$kw_stopped" ]; then
  # containerd drops what is still on its way to the log when this process ends. So stay until
  # the step answers that it has seen the end, or for a moment if its connection is lost.
  trap 'exit $kw_code' ALRM TERM PIPE
  (sleep 10; kill -ALRM $$) &
  kw_marker end
  read -r kw_line || sleep 2
  exit $kw_code
fi
wait $kw_command
kw_code=$?
# The container ends with this process, so let the command's children save their place.
while kw_signal 0; do kw_pause; done
# Waiting for an answer could outlast the grace period, and cost the exit code.
kw_marker end
# Work that was interrupted is not done, even if it exits 0. 127 is wait's "no such child".
case $kw_code in 0 | 127) exit 143 ;; esac
exit $kw_code
