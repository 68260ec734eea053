# Send one file on stdout, and then its size on stderr. The step compares the two, to see that the
# whole file has arrived.
[ -e "$file" ] || refuse "there is no file $file"
[ ! -d "$file" ] || refuse "$file is a folder. Pack it with tar, and fetch the archive"
[ -f "$file" ] || refuse "$file is a device or a pipe, and not a file"
[ -r "$file" ] || refuse "the container's user may not read $file"
echo kubernetes-workloads-ready
read -r _ || exit
# The size is fixed now, so whatever is appended to the file during the copy is left out.
size=$(wc -c <"$file") || exit
exec 3<&0
head -c $((size)) <"$file" &
sender=$!
# If the step goes away, stdin ends. The sender is killed then, or it would wait for ever and hold
# the file open.
(read -r _ <&3; kill $sender) >/dev/null 2>&1 &
wait $sender || { code=$?; kill $! 2>/dev/null; wait 2>/dev/null; exit $code; }
echo $((size)) >&2
# The cluster may drop output that is still on its way when this script ends, so wait until the step
# hangs up.
wait
