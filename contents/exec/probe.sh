# Say what a command would find in this container, and change nothing. $1 is the shell setting.
kw_find_shell "$1" || { echo "there is no shell $1" >&2; exit 78; }
exec 2>/dev/null
echo "shell ${kw_shell##*/}"
kw_options='-e -o pipefail'
kw_takes_options || echo lacks pipefail
for kw_tool in $kw_tools head sleep mkdir mv chmod; do kw_has $kw_tool || echo lacks $kw_tool; done
for kw_place in $kw_places; do [ -w $kw_place ] && echo place $kw_place && break; done
echo kubernetes-workloads-ready
read -r kw_line
