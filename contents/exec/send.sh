# Send one file on stdout, and its size on stderr, by which the other end knows that it is whole.
[ -e "$file" ] || refuse "there is no file $file"
[ ! -d "$file" ] || refuse "$file is a folder. Pack it with tar, and fetch the archive"
[ -f "$file" ] || refuse "$file is a device or a pipe, and not a file"
[ -r "$file" ] || refuse "the container's user may not read $file"
echo kubernetes-workloads-ready
read -r go || exit
# What a log gains from here on is left out.
size=$(wc -c <"$file") && head -c $size <"$file" && echo $size >&2
