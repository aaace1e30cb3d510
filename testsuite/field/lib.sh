# shellcheck shell=sh disable=SC2154 # a case sets $subject, the name of its program
# Recording a program of the field suite, for scenarios that source this after scenario.sh.

FIELD=$OP_SOURCE/testsuite/field

# truth SCRIPT ARGUMENT...: one of the judges in truth/.
truth() {
	judge=$1
	shift
	/usr/bin/python3 -B "$FIELD/truth/$judge.py" "$@"
}

# expect_truth SCRIPT ARGUMENT...: the judge finds no fault. Its figures are shown beside the result.
expect_truth() {
	expect_exit 0 truth "$@"
	note "$(cat out)"
}

# setting_of NAME: a variable of $subject's file.
setting_of() {
	bash -c '. "$0"; printf "%s\n" "${!1:-}"' "$FIELD/programs/$subject.sh" "$1"
}

# Sets $home, the directory where $subject is installed and runs.
prepare_program() {
	needs_root
	# shellcheck disable=SC2046 # a list of words
	needs_program /usr/bin/python3 perf jq $(setting_of needs)
	home=$SHARED/$subject
	[ ! -e "$home" ] || return 0
	mkdir "$home"
	(cd "$home" && "$FIELD/play" "$subject" prepare)
}

# beside_perf COMMAND...: perf samples the whole machine with the kind of event that we choose, at
# a rate that drifts against ours. Following only the command, it would miss short processes.
beside_perf() {
	perf_event='cycles/period=2300003/'
	! ophelp --get-default-event | grep -q ^TIMER || perf_event='cpu-clock/period=870007/'
	perf record -q -a -B -N --no-bpf-event -e "$perf_event" -o "$run/perf.data" -- "$@"
}

read_perf_data() {
	perf script -i "$run/perf.data" --show-task-events -F tid | grep FORK >"$run/perf.forks"
	perf report -i "$run/perf.data" --stdio -q --no-demangle -t "$(printf '\t')" \
		-F sample,period,pid,dso,sym -w 20,20,40,200,2000 | tr -s ' ' >"$run/perf.report"
	perf report -i "$run/perf.data" --stdio -q -t "$(printf '\t')" -F period,pid,comm -w 20,40,40 >"$run/perf.names"
	rm "$run/perf.data"
}

# record_with_operf OPTION...
record_with_operf() {
	cd "$home" || return
	: >accounts
	beside_perf operf -d "$run/operf" "$@" "$FIELD/play" "$subject" run >"$run/output" 2>"$run/operf.err" ||
		{ show "$run/output"; show "$run/operf.err"; fail "$subject failed under operf"; }
	mv accounts "$run"
	cd "$SCRATCH" || return
}

# The kinds of run. Each leaves a session in $run/RECORDER, and what that printed in $run/RECORDER.err.
record_plain() {
	opcontrol --start >"$run/daemon.err" 2>&1 || { show "$run/daemon.err"; fail "the daemon did not start"; }
	record_with_operf
	opcontrol --shutdown >>"$run/daemon.err" 2>&1 || { show "$run/daemon.err"; fail "the shutdown failed"; }
	mv "$SESSION" "$run/daemon"
}

record_stacks() {
	record_with_operf --callgraph
}

record_branches() {
	record_with_operf --branches=emulated --branch-overhead=20
}

# recorded KIND: sets $run to the directory of that run of $subject, which the first case to ask makes.
recorded() {
	prepare_program
	run=$home/runs/$1
	if [ ! -e "$run" ]; then
		mkdir -p "$run"
		"record_$1"
		read_perf_data
		: >"$run/complete"
		keep_accounts
	fi
	[ -e "$run/complete" ] || fail "an earlier case could not record $subject"
}

# For a daemon that outlasts this scenario: see soak.test.
keep_accounts() {
	[ -n "${OP_FIELD_ACCOUNTS:-}" ] || return 0
	mkdir -p "$OP_FIELD_ACCOUNTS$run"
	cp "$run/accounts" "$run"/perf.* "$OP_FIELD_ACCOUNTS$run"
}

# report_on RECORDER ARGUMENT...: on $subject's parts alone, with their libraries and their time in
# the kernel. Leaves the files `out` and `err`.
report_on() {
	recorder=$1
	shift
	expect_exit 0 opreport --session-dir="$run/$recorder" --separate=kernel "$@" "$home/parts/*"
}

# details_of RECORDER: leaves every sampled address in RECORDER.json.
details_of() {
	report_on "$1" --json --details
	mv out "$1.json"
}

# expect_whole_ledger SESSION_DIR: nothing was lost, left out or folded.
expect_whole_ledger() {
	expect_exit 0 opreport --session-dir="$1" --stats --json
	jq -r '.ledger | {lost, filtered, folded, folded_threads, folded_stacks,
		gaps, lost_tracking, unfinished} |
		to_entries[] | select(.value != 0) | "\(.key): \(.value)"' out >shortfalls
	expect_empty shortfalls
}

warnings_in() { # FILE
	grep -aiE '^([a-z]+: )?(warning|error)' "$1"
}

# expect_no_warning FILE [PATTERN]: but for those that match the pattern.
expect_no_warning() {
	warnings_in "$1" | grep -avE "${2:-^$}" >warnings || :
	expect_empty warnings
}
