# shellcheck shell=sh
# Recording with Debian's perf, and holding opimport to perf's own report.

# Makes ./family and ./split, and keeps perf's cache in the case. The family's files have this
# script's pid in their names, since a recording of the whole machine also sees other tests.
prepare() {
	needs_root
	needs_program perf
	build_split
	if [ ! -e "$SHARED/family$$" ]; then
		compile "$SHARED/libfamily$$.so" split_library.c -shared -fPIC -Wl,--build-id=uuid
		compile "$SHARED/family$$" "$OP_SOURCE/testsuite/import/family.c" -pthread \
			-L"$SHARED" "-lfamily$$" -Wl,--build-id=uuid,-rpath,\$ORIGIN
	fi
	cp "$SHARED/family$$" "$SHARED/libfamily$$.so" .
	ln -s "family$$" family
	HOME=$SCRATCH
}

# Its second thread comes last.
family_is_whole() {
	grep -q '^Threads:.2$' "/proc/$running/status"
}

# Sets $running to a family that is at work until the case ends. ./wait returns once that has had
# some more CPU time, however busy the machine is.
start_family() {
	background ./family 1 "$SCRATCH/running"
	running=$!
	at_exit "rm -f '$SCRATCH/running'"
	wait_until family_is_whole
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
	awk -v pid=$$ '{ sub(/#.*/, "", $2); sub(/^.vdso.*/, "[vdso]", $2) }
		$2 == "family" pid || $2 == "libfamily" pid ".so" {
			sub(pid, "", $2)
			rows[$2 ($3 ~ /^(in_|main$)/ ? " " $3 : "")] += $1
			next
		}
		$2 == "[kernel.kallsyms]" && $3 ~ /^[A-Za-z_]/ { kernel[$3] += $1; next }
		{ rows[$2 ~ /^(libc.so.6|.vdso.|.kernel.kallsyms.)$/ ? $2 : "others"] += $1 }
		END {
			for (name in kernel) print kernel[name], "in a function of the kernel"
			for (row in rows) print rows[row], row
		}' | sort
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
