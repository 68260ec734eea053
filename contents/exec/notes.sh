# What run.sh and visit.sh share. $1 is the run's id, which names its folder.
k_id=$1 k_folder=
k_note() { [ -z "$k_folder" ] || echo $* >>$k_folder/notes; }
k_tell() { printf '\036%s %s\n' $k_id "$*"; }
