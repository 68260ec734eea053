# The main process of a one-off pod: wait for the command on stdin, and run it.
# Until the command starts, the pod's termination message says that it has not.
echo kubernetes-workloads-never-started >/dev/termination-log || exit 78
command -v "$kw_shell" >/dev/null ||
  { echo "there is no shell $kw_shell" >>/dev/termination-log; exit 78; }
trap 'exit 78' ALRM TERM
(sleep 60 && kill -ALRM $$) 2>/dev/null &
IFS= read -r kw_line || exit 78
trap : ALRM
kill $! 2>/dev/null
eval "$kw_line"
: >/dev/termination-log
# The log has one stream anyway, and one pipe keeps its lines in order.
"$kw_shell" -c "$1" </dev/null 2>&1 &
kw_command=$! kw_stopped=
# The kubelet signals only this process.
trap 'trap "" TERM; kw_stopped=1; kill -TERM 0; kw_signal_strays TERM' TERM
exec 2>/dev/null
wait $kw_command
kw_code=$?
# A runtime may notice too late that the kernel killed a process for its memory, so ask the kernel.
for kw_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
  while read -r kw_name kw_count; do
    [ $kw_code = 137 ] && [ "$kw_name" = oom_kill ] && [ "$kw_count" != 0 ] &&
      printf OOMKilled >/dev/termination-log
  done <$kw_file
done
[ "$kw_stopped" ] || exit $kw_code
wait $kw_command
kw_code=$?
# The container ends with this process, so let the command's children save their place.
while kw_signal_strays 0; do kw_pause; done
# Work that was interrupted is not done, even if it exits 0. 127 is wait's "no such child".
case $kw_code in 0 | 127) exit 143 ;; esac
exit $kw_code
