# shellcheck shell=sh
# Sessions whose truth is known, made from what qemu-user saw a program run.

: "${LLVM:=/usr/lib/llvm-19/bin}"

# build_branchy OUTPUT COMPILER [ARGUMENT...]. `./OUTPUT 64` calls work() 4 times, for 256 turns.
build_branchy() {
	branchy=$1
	shift
	needs_program "$1"
	"$@" -O2 -o "$branchy" "$OP_SOURCE/testsuite/workloads/branchy.c" \
		"$OP_SOURCE/testsuite/workloads/branchy_other.c"
}

# trace MODE ARCH BINARY [ARGUMENT...]: prints what testsuite/tools/read-trace.c describes. ARCH is
# qemu's word. A program for another machine must be static.
trace() {
	trace_mode=$1 trace_qemu=qemu-$2
	shift 2
	{
		readelf -lW "$1" | awk '$1 == "LOAD" && /E +0x[0-9a-f]+$/ { print $3; exit }'
		objdump -dz --no-show-raw-insn "$1" | awk '$1 ~ /^[0-9a-f]+:$/ {
			print $1, (/\t(notrack |bnd )?(jmp|call|br?|bl[rx]?|bx|b\.[nw])[ \t]/ ? "always" : "") }'
	} >"$1.instructions"
	# The limit is only for a program that never ends.
	timeout 300 env -i "$(command -v "$trace_qemu")" -singlestep -d page,exec,nochain -D /dev/fd/3 "$@" \
		3>&1 >"$1.printed" | "$OP_BUILD/testsuite/tools/read-trace" "$trace_mode" "$1.instructions"
}

# add_recording BINARY [EVENT] <RECORDS. EVENT is TIMER, CPU_CYCLES, or any other name for an event
# that does not follow time. A BINARY called vmlinux is recorded as a kernel. The records have
# link-time addresses in hex, and "-" for one elsewhere or for no run:
#
#	S ADDRESS COUNT			samples
#	T FROM TO RUN_END COUNT		a taken branch and the run after it
add_recording() {
	mkdir -p "$SESSION/samples"
	{
		printf 'recording - 0\nspan 0 1\ncheckpoint\nimage elsewhere 0 [unknown]\n'
		case ${2:-TIMER} in
		TIMER) echo 'event TIMER 100000 2 cpu 0 0 1' ;;
		CPU_CYCLES) echo 'event CPU_CYCLES 100000 1 cpu 0 0 2' ;;
		*) echo "event $2 100000 1" ;;
		esac
		case /$1 in
		*/vmlinux) printf 'vmlinux it ' ;;
		*) printf 'file it ' ;;
		esac
		printf '%s\n' "$1" | sed 's/%/%25/g; s/ /%20/g'
		awk 'function at(word) { return word == "-" ? "elsewhere:0" : "it:0x" word }
			BEGIN { print "context it" }
			$1 == "S" && NF == 3 { printf "hit %.0f/%.0f %s\n", $3, $3 * 100000, at($2); next }
			$1 == "T" && NF == 5 {
				printf "branch %.0f %s %s %s\n", $5, at($2), at($3), $4 == "-" ? "" : at($4); next }
			{ print "bad-record", $0 }'
	} | "$OP_BUILD/testsuite/tools/make-session" "$SESSION/samples/current"
}

# record_trace MODE ARCH BINARY [ARGUMENT...]: also leaves the records in BINARY.records.
record_trace() {
	needs_program "qemu-$2"
	trace "$@" >"$3.records"
	add_recording "$3" <"$3.records"
}

# address_of SYMBOL BINARY [OFFSET]
address_of() {
	printf '%x\n' $((0x$(nm "$2" | awk -v name="$1" '$3 == name { print $1; exit }') + ${3:-0}))
}

# record_thinly BINARY: samples of branchy's whole run, and its branch records but for those that
# touch rare(), choose() or the block that calls rare(), as if no burst had come there.
record_thinly() {
	record_trace 10 "$(uname -m)" "$1" 512
	trace branches "$(uname -m)" "$1" 512 >"$1.all"
	nm -S "$1" | awk '$4 ~ /^(rare|choose)/ { print $1, $2 }' | while read -r start size; do
		seq $((0x$start)) $((0x$start + 0x$size - 1))
	done | awk '{ printf "%x\n", $1 }' >"$1.unseen"
	awk -v rare="$(address_of rare "$1")" 'FNR == 1 { file++ }
		file == 1 { unseen[$1] }
		file == 2 && $3 == rare { unseen[$2] }
		file == 3 && !($2 in unseen || $3 in unseen || $4 in unseen)' \
		"$1.unseen" "$1.all" "$1.all" | add_recording "$1"
}

# Turns branch records into what llvm-profgen's --unsymbolized-profile reads.
profgen_input() {
	awk '$3 != "-" && $4 != "-" { runs[$3 "-" $4] += $5 }
		$3 != "-" { branches[($2 == "-" ? 1 : $2) "->" $3] += $5 }
		function list(table, key, n) {
			for (key in table) n++
			print n
			for (key in table) print key ":" table[key]
		}
		END { list(runs); list(branches) }'
}
