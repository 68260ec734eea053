# Come back to a command that run.sh has started, or was about to start. Each line of stdin is
# "look" or "kill", and then how many bytes of stdout and of stderr the step already has.
for k_place in $k_places; do
  [ -O $k_place/kubernetes-workloads-$k_id ] && k_folder=$k_place/kubernetes-workloads-$k_id
done
# Succeed if the command or its run.sh still runs. The folder may outlive a restart of the
# container, after which process ids are used again. So the processes' start times are compared too.
k_lives() {
  k_inspect 1
  [ $k_born = $k_init ] || return
  if k_inspect $k_leader && [ $k_state != Z ]; then [ $k_born = $k_birth ]; else k_signal 0; fi
}
# Succeed if the command still runs although its folder is gone. Its run.sh is then found by the
# run's id among its arguments.
k_runs_on() {
  for k_pid in /proc/[0-9]*; do
    [ $k_pid/fd/9 -ef /proc/uptime ] || continue
    while read -r k_line; do :; done <$k_pid/cmdline
    case $k_line in sh$k_id?*)
      k_inspect ${k_pid##*/} && k_leader=$k_session k_grace=30 && k_signal 0 && return
    esac
  done
  false
}
k_show() {
  for k_file in $k_folder/$1.*; do
    [ -e $k_file ] || continue
    k_start=${k_file##*.}
    k_from=$(($2 > k_start ? $2 : k_start))
    k_tell output $1 $k_from
    tail -c +$((k_from - k_start + 1)) $k_file
  done
}
# containerd closes stdin as soon as stdout or stderr is closed. So stderr is kept open as
# descriptor 5.
exec 5>&2 2>/dev/null
echo kubernetes-workloads-ready
while read -r k_verb k_has1 k_has2; do
  [ "$k_verb" != clear ] || { rm -rf $k_folder; exit 0; }
  # The notes count only if they start with a process id. They do not if someone has deleted the
  # file, and run.sh has then appended to a new one.
  [ "$k_folder" ] && read -r k_leader k_birth k_init k_grace <$k_folder/notes &&
    [ "$k_leader" -gt 0 ] || {
    [ "$k_verb" = kill ] && k_runs_on && k_stop VTALRM
    k_runs_on && k_tell state alive started || k_tell state gone
    continue
  }
  { read -r k_line; read -r k_line; } <$k_folder/notes || k_note cancelled
  [ "$k_verb" = kill ] && k_lives && k_stop VTALRM
  # Whether the command lives is checked before the notes are read. In the other order, a command
  # that ended in between would look dead, with no exit code.
  k_lives && k_life=alive || k_life=dead
  k_notes=$(tail -n +2 $k_folder/notes)
  k_show 1 $k_has1
  k_show 2 $k_has2
  k_tell state $k_life $k_notes
done
