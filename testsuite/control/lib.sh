# shellcheck shell=sh
# What the tests of this folder start with. As root, each runs in a mount namespace of its own.
if [ -z "${OP_PRIVATE_MOUNTS:-}" ] && [ "$(id -u)" -eq 0 ] && unshare --mount true 2>/dev/null; then
	OP_PRIVATE_MOUNTS=1 exec unshare --mount sh "$0"
fi
. "$(dirname "$0")/../scenario/lib/scenario.sh"
. "$OP_SOURCE/testsuite/scenario/lib/session.sh"

# mount_here DIRECTORY MOUNT-ARGUMENT...
mount_here() {
	[ -n "${OP_PRIVATE_MOUNTS:-}" ] || skip "needs a mount namespace"
	mount_point=$1
	shift
	mkdir -p "$mount_point"
	mount "$@" "$mount_point" || skip "cannot mount $*"
	at_exit "umount -Rl '$mount_point'"
}

fill_disk() { # DIRECTORY
	expect_exit 1 sh -c "cat /dev/zero >$1/filler"
}

# preloading NAME VARIABLE=VALUE... COMMAND...: NAME.c, in this folder, says what the variables do.
preloading() {
	library=$SHARED/$1.so
	[ -e "$library" ] || compile "$library" "$OP_SOURCE/testsuite/control/$1.c" -shared -fPIC
	shift
	env LD_PRELOAD="$library" ASAN_OPTIONS="$ASAN_OPTIONS:verify_asan_link_order=0" "$@"
}

with_faults() { # VARIABLE=VALUE... COMMAND...
	preloading faulty-disk "$@"
}

# start_on_split [SETTING...]: a daemon that keeps the samples of ./split, and not those of whatever
# else the machine runs, which reports and archives would have to read.
# shellcheck disable=SC2120 # the settings are optional
start_on_split() {
	build_split
	start_daemon --event="$EVENT" --image="$SCRATCH/split" "$@"
}

# expect_split MS [ARGUMENT...]: the session has what ./split MS gave on $EVENT, at 4 kHz, which is three
# quarters of that CPU time in in_program().
expect_split() {
	needs_sample_rate 4000
	cpu_ms=$1
	shift
	expect_share "$(samples_in in_program "$@")" $((cpu_ms * 3)) 100 25 "samples of the workload"
}

# User mode only: to name samples in the kernel, each flush would read all of its symbols.
export EVENT=TIMER:250000:0:0:1
