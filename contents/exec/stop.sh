# End the command with SIGTERM, and with SIGKILL after the grace period. First, run.sh is sent the
# signal $1, which tells it whether the job was killed or the time was up.
k_stop() {
  k_signal 0 || return
  kill -$1 $k_leader
  kill -TERM -$k_leader
  k_signal TERM $k_leader
  k_clock
  k_end=$((k_now + k_grace))
  while k_signal 0; do
    k_pause
    k_clock
    [ $k_now -le $k_end ] || k_signal KILL
  done
}
