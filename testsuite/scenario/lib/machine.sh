# shellcheck shell=sh
# What a case needs of the machine: privileges, workloads and processes.

needs_root() {
	[ "$(id -u)" -eq 0 ] || skip "needs root"
}

# To sample or count a process of one's own. Debian's kernels forbid even that.
needs_perf_events() {
	[ "$(id -u)" -eq 0 ] || [ "$(cat /proc/sys/kernel/perf_event_paranoid)" -le 2 ] ||
		skip "needs root, or kernel.perf_event_paranoid of 2 or less"
}

# needs_sample_rate HZ. The kernel lowers its limit by itself where a PMU's interrupts are slow.
needs_sample_rate() {
	[ "$(cat /proc/sys/kernel/perf_event_max_sample_rate)" -ge "$1" ] ||
		skip "needs kernel.perf_event_max_sample_rate of $1 or more"
}

needs_program() {
	for program; do
		command -v "$program" >/dev/null || skip "needs $program"
	done
}

# compile OUTPUT SOURCE [ARGUMENT...]: SOURCE is a path, or else a name in testsuite/workloads/.
# Workloads are never built with the product's flags, so no sanitizer shows in their profiles.
compile() {
	compiled=$1 source_file=$2
	shift 2
	[ -e "$source_file" ] || source_file=$OP_SOURCE/testsuite/workloads/$source_file
	"${WORKLOAD_CC:-cc}" -O1 -g -fno-omit-frame-pointer -I"$OP_SOURCE" -o "$compiled" \
		"$source_file" "$@"
}

# A linker option. Such a binary is known by its loaded bytes, which hold no function names. The
# path among them keeps a daemon from taking another test's build of the same source for this one.
no_build_id() {
	echo "-Wl,--build-id=none,-rpath,$SHARED"
}

# Makes ./split and ./libsplit.so. `./split MS` spends MS milliseconds of CPU time: three quarters
# in in_program() and one in in_library().
build_split() {
	if [ ! -e "$SHARED/split" ]; then
		compile "$SHARED/libsplit.so" split_library.c -shared -fPIC
		compile "$SHARED/split" split.c -L"$SHARED" -lsplit -Wl,-rpath,\$ORIGIN
	fi
	cp "$SHARED/split" "$SHARED/libsplit.so" .
}

# as_nobody PROGRAM [ARGUMENT...]: runs a copy, since the build may be out of that user's reach.
as_nobody() {
	mkdir -p "$CASE_STATE/public"
	public_copy=$CASE_STATE/public/${1##*/}
	if [ -x "$OP_BUILD/$1" ]; then
		[ -e "$public_copy" ] || cp "$OP_BUILD/$1" "$public_copy"
		shift
		set -- "$public_copy" "$@"
	fi
	setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
}

# Whether a process has ended. Not every container reaps orphans, so a zombie counts.
has_ended() {
	! grep -qs '^State:.[^ZX]' "/proc/$1"/task/*/status
}

# background COMMAND...: sets $!, and ends the process with the case if it is still this shell's.
background() {
	"$@" &
	at_exit "end_child $!"
}

end_child() {
	read -r own_pid _ </proc/self/stat
	! grep -qs "^PPid:.$own_pid\$" "/proc/$1/status" || kill -KILL "$1"
}

# set_niceness N: of this shell and what it starts, where that is allowed. A recorder's is -10.
set_niceness() {
	read -r own_pid _ </proc/self/stat
	renice "$1" -p "$own_pid" >/dev/null || :
}

# A storm of context switches overflows every recorder of waits on the machine. So a case that makes
# one takes turns with the cases that need every switch. Any file that they all know serves as the lock.
makes_a_storm() {
	lock_switches --exclusive
}

needs_no_storm() {
	lock_switches --shared
}

lock_switches() {
	exec 8<"$OP_SOURCE/testsuite/workloads/blocker.c"
	at_exit 'flock --unlock 8'
	flock "$1" --timeout 120 8 || :
}

# start_daemon [SETTING...]: system-wide sampling into $SESSION, or a skip.
# shellcheck disable=SC2120 # the settings are optional
start_daemon() {
	needs_root
	for setting; do
		case $setting in
		--event=TIMER:[1-9]*) needs_sample_rate $((1000000000 / $(echo "$setting" | cut -d: -f2))) ;;
		--frequency=*) needs_sample_rate "${setting#*=}" ;;
		esac
	done
	expect_exit 0 opcontrol --start "$@"
}

# with_daemon_stopped COMMANDS. If they waited their turn, other processes could fill the rings.
with_daemon_stopped() (
	set_niceness -10
	stopped=$(daemon_pid)
	kill -STOP "$stopped"
	eval "$1"
	kill -CONT "$stopped"
)

daemon_pid() {
	cat "$SESSION/lock"
}

# Ends each daemon whose session directory is under $SCRATCH, and no other.
end_daemons() {
	find "$SCRATCH" -name lock -type f | while IFS= read -r lock; do
		pid=$(cat "$lock")
		[ -n "$(find "/proc/$pid/fd" -lname "$SCRATCH/*" 2>/dev/null)" ] || continue
		[ "$(cat "/proc/$pid/comm")" = oprofiled ] || continue
		kill -TERM "$pid"
		kill -CONT "$pid" 2>/dev/null
		(wait_until has_ended "$pid") || kill -KILL "$pid"
	done
}
