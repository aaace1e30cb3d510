# shellcheck shell=sh
# Recording with Debian's perf, and holding opimport to perf's own report.

# Makes ./family, and keeps perf's cache in the case.
prepare() {
	needs_root
	needs_program perf
	build_split
	[ -e "$SHARED/family" ] ||
		compile "$SHARED/family" "$OP_SOURCE/testsuite/import/family.c" -pthread \
			-L"$SHARED" -lsplit -Wl,-rpath,\$ORIGIN
	cp "$SHARED/family" .
	HOME=$SCRATCH
}

# Sets $running to a family that is at work until the case ends. ./wait returns once that has had
# some more CPU time, however busy the machine is.
start_family() {
	background ./family 1 "$SCRATCH/running"
	running=$!
	at_exit "rm -f '$SCRATCH/running'"
	wait_until test -e running
	cat >./wait <<-EOF
		#!/bin/sh
		ticks() { awk '{ print \$14 + \$15 }' /proc/$running/stat; }
		until_ticks=\$((\$(ticks) + 6))
		while [ "\$(ticks)" -lt \$until_ticks ]; do sleep 0.05; done
	EOF
	chmod +x wait
}

# Without --no-bpf-event, perf takes a second to stop.
record() {
	perf record --no-bpf-event -q -N "$@"
}

# Each of these prints lines of samples, image and symbol. The kernel has several names for some
# addresses, so its symbols go by their counts alone. Other images, which in a recording of the
# whole machine may be anybody's, are summed up.
canonical() {
	awk '$2 ~ /^(family|libsplit.so)$/ && $3 ~ /^(in_|main$)/ { rows[$2 " " $3] += $1; next }
		$2 == "[kernel.kallsyms]" && $3 ~ /^[A-Za-z_]/ { print $1, $2; next }
		$2 ~ /^(family|libsplit.so|libc.so.6|\[vdso\]|\[kernel.kallsyms\])$/ { rows[$2] += $1; next }
		{ rows["others"] += $1 }
		END { for (row in rows) print rows[row], row }' | sort
}

perfs_rows() { # RECORDING EVENT
	perf report -i "$1" --stdio -n --no-children --no-group -g none --sort dso,sym 2>perf.err |
		awk -v event="'$2'" '/^# Samples:/ { wanted = $NF == event }
			wanted && /^ *[0-9]/ { print $2, $3, $5 }' | canonical
}

our_rows() { # EVENT. With only one image, there is no column for it.
	image=$(opreport -m all -n "event:$1" 2>report.err | awk '{ print $3; exit }')
	opreport -l -m all -n -D none "event:$1" 2>report.err |
		awk -v image="$image" '{ print $1, NF == 3 ? image : $3, NF == 3 ? $3 : $4 }' | canonical
}

# expect_same_as_perf RECORDING [EVENT...]: imports it, with no warning.
expect_same_as_perf() {
	recording=$1
	shift
	rm -rf oprofile_data
	expect_exit 0 opimport "$recording"
	expect_no_match err warning
	[ $# -gt 0 ] || set -- cpu-clock
	for event; do
		perfs_rows "$recording" "$event" >theirs
		[ -s theirs ] || { show perf.err; fail "perf reports no samples of $event"; }
		our_rows "$event" >"ours.$event"
		expect_text "ours.${event%%/*}" <theirs
	done
}

# The samples in the rows of `opreport -l` that end in the word, or in all rows.
imported() { # [NAME]
	opreport -l -m all -n 2>report.err |
		awk -v name="${1:-}" 'name == "" || $NF == name { sum += $1 } END { print sum + 0 }'
}
