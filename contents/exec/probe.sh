# Say what a command would find in this container, and change nothing. $1 is the shell setting.
k_find_shell "$1" || { echo "there is no shell $1" >&2; exit 78; }
exec 2>/dev/null
echo "shell ${k_shell##*/}"
k_options='-e -o pipefail'
k_takes_options || echo lacks pipefail
for k_tool in $k_tools head sleep mkdir mv chmod; do k_has $k_tool || echo lacks $k_tool; done
for k_place in $k_places; do [ -w $k_place ] && echo place $k_place && break; done
echo kubernetes-workloads-ready
read -r k_line
