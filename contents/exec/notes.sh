# What run.sh and visit.sh share. $1 is the run's id, which names its folder.
kw_id=$1 kw_folder=
kw_note() { [ -z "$kw_folder" ] || echo $* >>$kw_folder/notes; }
kw_tell() { printf '\036%s %s\n' $kw_id "$*"; }
