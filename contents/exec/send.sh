# Send one file on stdout, and its size on stderr, by which the other end knows that it is whole.
[ -e "$file" ] || refuse "there is no file $file"
[ ! -d "$file" ] || refuse "$file is a folder. Pack it with tar, and fetch the archive"
[ -f "$file" ] || refuse "$file is a device or a pipe, and not a file"
[ -r "$file" ] || refuse "the container's user may not read $file"
echo kubernetes-workloads-ready
read -r _ || exit
# What a log gains from here on is left out.
size=$(wc -c <"$file") || exit
exec 3<&0
head -c $((size)) <"$file" &
sender=$!
# If the client goes, stdin ends. The sender would wait for ever, and hold the file open.
(read -r _ <&3; kill $sender) >/dev/null 2>&1 &
wait $sender || { code=$?; kill $! 2>/dev/null; wait 2>/dev/null; exit $code; }
echo $((size)) >&2
# The cluster may drop what is still on its way when this ends, so stay until the client goes.
wait
