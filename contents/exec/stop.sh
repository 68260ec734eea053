# End the command: TERM, and KILL after the grace period. The signal $1 tells the leader why.
kw_stop() {
  kw_signal 0 || return
  kill -$1 $kw_leader
  kill -TERM -$kw_leader
  kw_signal TERM $kw_leader
  kw_clock
  kw_end=$((kw_now + kw_grace))
  while kw_signal 0; do
    kw_pause
    kw_clock
    [ $kw_now -le $kw_end ] || kw_signal KILL
  done
}
