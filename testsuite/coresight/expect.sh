# shellcheck shell=sh
# What the scenarios on CoreSight trace share.

REAL=$OP_SOURCE/../shared/perf-data/perf_etm.data
BASE=0x400000 # of a static AArch64 program

needs_opencsd() {
	grep -q 'define HAVE_OPENCSD' "$OP_BUILD/config.h" || skip "built without OpenCSD"
	HOME=$SCRATCH
}

needs_real_recording() {
	needs_opencsd
	[ -f "$REAL" ] || skip "the real recording is not here"
}

needs_decoding_perf() {
	needs_program perf
	ldd "$(command -v perf)" | grep -q opencsd || skip "perf was built without OpenCSD"
}

build_static() { # OUTPUT WORKLOAD [FLAG...]
	output=$1 workload=$2
	shift 2
	needs_program aarch64-linux-gnu-gcc
	case $workload in
	sorter) aarch64-linux-gnu-gcc -O2 -static -o "$output" "$OP_SOURCE/testsuite/workloads/sorter.c" ;;
	branchy) build_branchy "$output" aarch64-linux-gnu-gcc -static "$@" ;;
	thumb) build_branchy "$output" arm-linux-gnueabihf-gcc -static -marm ;; # its libc is Thumb
	esac
}

# traced WORKLOAD...: puts each here, with what make-etm needs. They are made once.
traced() {
	needs_opencsd
	for name; do
		machine=aarch64 turns=64
		[ "$name" != thumb ] || machine=arm
		[ "$name" != sorter ] || turns=10
		needs_program "qemu-$machine"
		if [ ! -e "$SHARED/$name.steps" ]; then
			build_static "$SHARED/$name" "$name"
			run_traced $machine "$SHARED/$name" $turns
		fi
		cp "$SHARED/$name" "$SHARED/$name".* .
	done
}

# A handler of exceptions, with a barrier and a wait, which only the first of has an atom.
make_kernel() {
	cat >vmlinux.s <<-EOF
		.globl _text
		_text: nop; isb; wfi; b 1f; brk 0
		1: nop; eret
	EOF
	aarch64-linux-gnu-gcc -nostdlib -static -Wl,-Ttext=0,-e,0,-N,--build-id -o vmlinux vmlinux.s 2>/dev/null
	list_steps vmlinux
	printf '%s\n' 0 4 8 c 14 18 >vmlinux.ran
}

list() {
	"$OP_BUILD/testsuite/coresight/list-session" "$SESSION/samples/current" $BASE >listed
}

# import [OPTION...] FILE: into a new session, whose rows it leaves in the file `listed`.
import() {
	rm -rf "$SESSION"
	expect_exit 0 opimport --session-dir="$SESSION" "$@"
	list
}

add_up() { # KIND
	awk -v kind="^$1\$" '$1 ~ kind { count = $NF; $NF = ""; sum[$0] += count }
		END { for (key in sum) printf "%s%.0f\n", key, sum[key] }' | sort
}

rows() { # KIND: a pattern
	add_up "$1" <listed
}

expect_rows() { # KIND <ROWS
	add_up "$1" >wanted_rows
	expect_at_least "$(wc -l <wanted_rows)" 20 "the number of rows"
	rows "$1" | diff wanted_rows - >difference || { show difference; fail "the rows $1 differ"; }
}

# expect_exact SETTING... PROGRAM...: every instruction and branch that is in the trace is counted.
expect_exact() {
	echo "make-etm $*"
	make_etm perf.data "$@" >truth
	import -p . perf.data
	expect_no_match err 'skipped|contradicts|sense|bytes'
	expect_rows '[IE]' <truth
}

expect_within_truth() {
	rows '[IE]' | awk '{ count = $NF; $NF = "" } NR == FNR { most[$0] = count; next }
		count > most[$0] + 0' truth - >excess
	expect_empty excess
}

# expect_only_true_paths BINARY: each edge is in the file true_edges, and each step of each run is
# one that qemu saw.
expect_only_true_paths() {
	rows E | awk '{ print $3, $4 }' | sort >edges
	expect_at_least "$(wc -l <edges)" 100 "the edges"
	comm -23 edges true_edges >false_edges
	expect_empty false_edges
	rows T | awk 'FILENAME ~ /steps$/ { next_to[last] = $1; last = $1; next }
		FILENAME ~ /ran$/ { if (next_to[last] == $1) fell[last]; last = $1; next }
		$5 != "-" { for (at = $4; at "" != $5; at = next_to[at]) if (!(at in fell)) { print; next } }' \
		"$1.steps" "$1.ran" - >false_runs
	expect_empty false_runs
}

# expect_samples_of_perf ITRACE BINARY. At a gap perf repeats a sample with a period of 0.
expect_samples_of_perf() {
	perf inject --itrace="$1" --strip -i perf.data -o injected.data 2>err
	fields=period,ip
	[ "${1%%*l*}" ] || fields=$fields,brstack
	perf script -i injected.data -F $fields 2>err | awk -v name="$2" '$1 {
		print "I", name, $2, 1
		print "P", name, $2, $1
		for (i = 3; i <= NF; i++) {
			gsub(/0x/, "", $i)
			split($i, ends, "/")
			print "T", name, ends[1], ends[2], (i > 3 ? newer : "-"), 1
			newer = ends[1]
		}
	}' >theirs
	import --itrace="$1" perf.data
	expect_rows '[IPT]' <theirs
}
