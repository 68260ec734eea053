# Come back to a command that run.sh has started, or was about to start.
# Each line of stdin is "look" or "kill", and how many bytes of each stream the client has.
for kw_place in $kw_places; do
  [ -O $kw_place/kubernetes-workloads-$kw_id ] && kw_folder=$kw_place/kubernetes-workloads-$kw_id
done
# A folder may outlive its container, and the next one gives out the same process ids.
kw_lives() {
  kw_inspect 1
  [ $kw_born = $kw_init ] || return
  if kw_inspect $kw_leader && [ $kw_state != Z ]; then [ $kw_born = $kw_birth ]; else kw_signal 0; fi
}
# With no folder, a command that lives is still known by its leader's arguments.
kw_runs_on() {
  for kw_pid in /proc/[0-9]*; do
    [ $kw_pid/fd/9 -ef /proc/uptime ] || continue
    while read -r kw_line; do :; done <$kw_pid/cmdline
    case $kw_line in sh$kw_id?*)
      kw_inspect ${kw_pid##*/} && kw_leader=$kw_session kw_grace=30 && kw_signal 0 && return
    esac
  done
  false
}
kw_show() {
  for kw_file in $kw_folder/$1.*; do
    [ -e $kw_file ] || continue
    kw_start=${kw_file##*.}
    kw_from=$(($2 > kw_start ? $2 : kw_start))
    kw_tell output $1 $kw_from
    tail -c +$((kw_from - kw_start + 1)) $kw_file
  done
}
# containerd ends stdin as soon as either output is closed, so stderr stays open as 5.
exec 5>&2 2>/dev/null
echo kubernetes-workloads-ready
while read -r kw_verb kw_has1 kw_has2; do
  [ "$kw_verb" != clear ] || { rm -rf $kw_folder; exit 0; }
  # Notes that were deleted and written to again do not start with a process id.
  [ "$kw_folder" ] && read -r kw_leader kw_birth kw_init kw_grace <$kw_folder/notes &&
    [ "$kw_leader" -gt 0 ] || {
    [ "$kw_verb" = kill ] && kw_runs_on && kw_stop VTALRM
    kw_runs_on && kw_tell state alive started || kw_tell state gone
    continue
  }
  { read -r kw_line; read -r kw_line; } <$kw_folder/notes || kw_note cancelled
  [ "$kw_verb" = kill ] && kw_lives && kw_stop VTALRM
  # Life is read before the notes and the output, so an end between them is never missed.
  kw_lives && kw_life=alive || kw_life=dead
  kw_notes=$(tail -n +2 $kw_folder/notes)
  kw_show 1 $kw_has1
  kw_show 2 $kw_has2
  kw_tell state $kw_life $kw_notes
done
