# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# Times each program alone, and then under recorders that have just started and know nothing of it.

boards=(arm)

prepare() {
	local home=$root/opt/stacks
	mkdir -p "$home"
	cp -R "$(cached "debian-perf@$arch")"/{bin,lib} "$home"
	# shellcheck source=/dev/null
	(. "$boards_dir/cases/field-stacks.sh" && prepare)
}

guest_time() { # NAME COMMAND...
	name=$1
	shift
	read -r before _ </proc/uptime
	"$@" >/dev/null
	read -r after _ </proc/uptime
	echo "$before $after" >"$name.time"
}

guest_ours() { # NAME OPTION COMMAND...
	session=$1
	opcontrol --start "$2"
	shift 2
	guest_time "$session" "$@"
	keep_session "$session"
}

guest_perf() { # NAME OPTION COMMAND...
	perf record -a -F 1000 -N -B -o /tmp/perf.data "$2" -- sh -c 'echo >/tmp/ready; read -r _ </tmp/over' &
	read -r _ </tmp/ready
	session=$1
	shift 2
	guest_time "$session" "$@"
	echo >/tmp/over
	wait $!
	rm /tmp/perf.data
}

guest_compare() { # PROGRAM ARGUMENT...
	guest_time "$1.alone" "$@"
	guest_ours "$1.bare" --callgraph=0 "$@"
	guest_ours "$1.stacks" --callgraph=64 "$@"
	guest_perf "$1.perf-bare" --quiet "$@"
	guest_perf "$1.perf-stacks" --call-graph=dwarf "$@"
}

guest() {
	export LD_LIBRARY_PATH=/opt/stacks/lib PATH=$PATH:/opt/stacks/bin
	mkfifo /tmp/ready /tmp/over
	guest_compare orbits 1500
	guest_compare lua5.4 /opt/stacks/words.lua
}

seconds_of() { awk '{ print $2 - $1 }' "$1.time"; }

host() {
	local program kind alone
	for program in orbits lua5.4; do
		alone=$(seconds_of "$program.alone")
		echo "$program takes $alone s alone"
		for kind in bare perf-bare stacks perf-stacks; do
			seconds_of "$program.$kind" |
				awk -v kind="$kind" -v alone="$alone" '{ printf "  %-12s %.3f times\n", kind, $1 / alone }'
		done
		opreport "--session-dir=$PWD/$program.stacks" "--root=$root" --stats 2>&1 | sed 's/^/  /'
	done >table
}
