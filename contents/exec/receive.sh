# Receive one file, and replace the destination only once all of it is here.
destination=$1 folder=$2 partial=$3 size=$4 mode=$5
[ ! -d "$destination" ] || { echo "$destination is a folder: end it with /" >&2; exit 78; }
trap 'rm -f "$partial"' EXIT
mkdir -p "$folder" && umask 077 && true >"$partial" || {
  echo "- choose a writable folder; for script steps, with file-copy-destination-dir" >&2
  exit 78
}
echo kubernetes-workloads-ready
read -r go || exit
# The size is counted because v4 cannot close stdin, and because a client that died looks like
# a clean end of file. If the disk fills up, the rest is read and dropped: a script that left
# early would cut the connection before its complaint got out.
head -c "$size" | { cat >"$partial" || cat >/dev/null; }
[ $(wc -c <"$partial") -eq "$size" ] && chmod "$mode" "$partial" && mv -f "$partial" "$destination"
