# Receive one file, and replace the destination only once all of it is here.
destination=$file name=$2 size=$3 mode=$4 in_place=
# If the destination is a link, the link stays, and the file that it points to is replaced.
hops=0
while [ -L "$destination" ]; do
  [ $((hops += 1)) -le 40 ] && target=$(readlink "$destination") ||
    refuse "$destination is a link that cannot be followed"
  case $target in /*) destination=$target ;; *) destination=${destination%/*}/$target ;; esac
done
[ ! -d "$destination" ] || refuse "$destination is a folder: end it with /"
folder=${destination%/*}/
partial=$folder$name
if [ -e "$destination" ] && [ ! -f "$destination" ]; then
  # A device or a pipe cannot be replaced, so the file is written into it.
  echo kubernetes-workloads-ready
  read -r _ || exit
  head -c "$size" | { cat >"$destination" || { cat >/dev/null; exit 79; }; }
  exit
fi
trap 'rm -f "$partial"' EXIT
mkdir -p "$folder" && umask 077 && true >"$partial" ||
  refuse "- choose a writable folder; for script steps, with file-copy-destination-dir"
# The file keeps its owner and its group, as far as this user may give them away.
if [ -e "$destination" ] && owner=$(stat -c %u:%g "$destination" 2>/dev/null); then
  chown "$owner" "$partial" 2>/dev/null || chown ":${owner#*:}" "$partial" 2>/dev/null
  [ "$(stat -c %u "$partial")" = "${owner%:*}" ] || in_place=1
fi
[ -z "$in_place" ] || [ -w "$destination" ] ||
  refuse "$destination belongs to another user, and this one may not write it"
echo kubernetes-workloads-ready
read -r _ || exit
# The size is checked, because version 4 of the exec protocol cannot close stdin, and because a
# client that died looks like a clean end of file. If the disk fills up, the rest is read and
# dropped. To exit early would cut the connection before the error message got out.
head -c "$size" | { cat >"$partial" || cat >/dev/null; }
[ "$(wc -c <"$partial")" -eq "$size" ] || exit 1
if [ "$in_place" ]; then
  cat "$partial" >"$destination" || exit 79
else
  chmod "$mode" "$partial" && mv -f "$partial" "$destination"
fi
