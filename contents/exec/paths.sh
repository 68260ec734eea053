# What receive.sh and send.sh share. $1 is the file's path. It starts with / or ./, so no program
# can take it for an option.
# shellcheck disable=SC2015 # In "A && B || refuse", a failure of either is meant to refuse.
refuse() { echo "$1" >&2; exit 78; }
file=$1
case $file in
  ./\~/*)
    [ "$HOME" ] || refuse "there is no HOME for ~"
    file=$HOME/${file#./\~/} ;;
  ./\~ | ./\~[a-z_]*/*) refuse "write ~/FILE or a full path, since only ~/ is understood" ;;
esac
