# shellcheck shell=sh
# What every scenario starts with. A case is a function, named for the behaviour that it protects:
#
#	#!/bin/sh
#	. "$(dirname "$0")/lib/scenario.sh"
#
#	a_dump_is_silent() {
#		start_daemon
#		expect_exit 0 opcontrol --dump
#		expect_empty out
#	}
#
#	run_cases a_dump_is_silent
#
# Each case runs under `set -eu` in an empty directory of its own, $SCRATCH, with the programs of
# $OP_BUILD on PATH. Its $OPROFILE_SETUP_DIR holds a daemonrc that names $SESSION as the session
# directory. What it prints is shown only if it fails. $SHARED lasts for all of the file's cases.
#
# OP_CASES=PATTERN runs only the cases that match; OP_KEEP=1 keeps the directories.

: "${OP_SOURCE:=$(cd "$(dirname "$0")/../.." && pwd)}"
: "${OP_BUILD:=$OP_SOURCE/build/default}"
PATH=$OP_BUILD:$PATH
LC_ALL=C
export OP_SOURCE OP_BUILD PATH LC_ALL

. "$OP_SOURCE/testsuite/scenario/lib/expect.sh"
. "$OP_SOURCE/testsuite/scenario/lib/machine.sh"

fail() {
	printf 'FAILED: %s\n' "$*" >&2
	: >"$CASE_STATE/failed" # also from a pipeline or $(...), where exit ends only that
	exit 1
}

skip() {
	printf '%s' "$*" >"$CASE_STATE/skipped"
	exit 0
}

# note TEXT: a figure to show below the result of a case that passes.
note() {
	printf '%s\n' "$*" >>"$CASE_STATE/notes"
}

# at_exit COMMAND: evaluated when the case ends, however it ends; the last one first.
at_exit() {
	case_cleanup="$1; $case_cleanup"
}

enter_case() {
	SCRATCH=$CASE_STATE/work
	SESSION=$SCRATCH/session
	export OPROFILE_SETUP_DIR="$SCRATCH/setup"
	mkdir -p "$OPROFILE_SETUP_DIR"
	echo "SESSION_DIR=$SESSION" >"$OPROFILE_SETUP_DIR/daemonrc"
	cd "$SCRATCH" || exit 1

	# A detached daemon has no standard error, and may have changed user.
	mkdir -m 1777 "$CASE_STATE/sanitizer"
	report_to=log_path=$CASE_STATE/sanitizer/report
	export ASAN_OPTIONS="${ASAN_OPTIONS:+$ASAN_OPTIONS:}$report_to"
	export UBSAN_OPTIONS="${UBSAN_OPTIONS:+$UBSAN_OPTIONS:}print_stacktrace=1:$report_to"

	case_cleanup=:
	trap 'set +e; end_daemons; eval "$case_cleanup"' EXIT
	trap 'exit 1' HUP INT TERM
}

report_case() { # NUMBER NAME STATUS
	title="$1 - $(echo "$2" | tr _ ' ')"
	for report in "$CASE_STATE"/sanitizer/*; do
		[ -s "$report" ] || continue
		cat "$report" >>"$CASE_STATE/log"
		: >"$CASE_STATE/failed"
	done
	if [ "$3" -ne 0 ] || [ -e "$CASE_STATE/failed" ]; then
		echo "not ok $title"
		{
			tail -n 200 "$CASE_STATE/log"
			echo "the case ended with status $3"
			find "$CASE_STATE" -name oprofiled.log -type f -exec tail -v -n 20 {} +
		} | awk '{ print "# " $0 }'
	elif [ -e "$CASE_STATE/skipped" ]; then
		echo "ok $title # SKIP $(cat "$CASE_STATE/skipped")"
	else
		echo "ok $title"
		[ ! -e "$CASE_STATE/notes" ] || sed 's/^/# /' "$CASE_STATE/notes"
	fi
}

# run_cases FUNCTION...: the last command of a scenario.
run_cases() {
	set +e
	umask 022
	scenario_root=$(mktemp -d "${TMPDIR:-/tmp}/op-test.XXXXXX") || exit 1
	scenario_root=$(cd "$scenario_root" && pwd -P)
	trap '[ -n "${OP_KEEP:-}" ] || rm -rf "$scenario_root"' EXIT
	trap 'exit 1' HUP INT TERM
	chmod 755 "$scenario_root"
	SHARED=$scenario_root/shared
	mkdir "$SHARED"

	case_number=0
	for case_name; do
		# shellcheck disable=SC2254 # it is a pattern
		case $case_name in ${OP_CASES:-*}) ;; *) continue ;; esac
		case_number=$((case_number + 1))
		CASE_STATE=$scenario_root/$case_number
		mkdir "$CASE_STATE"
		# Not as a condition, where the shell would ignore set -e.
		(
			set -eu
			enter_case
			"$case_name"
		) >"$CASE_STATE/log" 2>&1 </dev/null
		report_case "$case_number" "$case_name" $?
	done
	[ -z "${OP_KEEP:-}" ] || echo "# kept $scenario_root"
	echo "1..$case_number"
}
