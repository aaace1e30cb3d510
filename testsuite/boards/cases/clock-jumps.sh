# shellcheck shell=bash disable=SC2034,SC2154 # doc/boards.md lists a case's variables
# The wall clock is set, set far ahead and set back under a running daemon. Flushes keep coming, no sample is lost, and
# each is dated by the clock of its own time. Those from before it was set go by its last setting.

boards=(arm-nopmu)

prepare() {
	install_workload
}

guest_journal_bytes() {
	cat /var/lib/oprofile/samples/current/journal.* | wc -c
}

guest() {
	began=$(date +%s)
	date -u -s '1970-01-01 01:00:00'
	opcontrol --start --event=TIMER:1000003 --no-vmlinux --image=/opt/workload --flush-interval=200ms
	for turn in 1970:light 2031:heavy 2036:light 2024:heavy; do
		date -u -s "${turn%:*}-06-01 12:00:00"
		opcontrol --dump
		before=$(guest_journal_bytes)
		/opt/workload "${turn#*:}" 200
		sleep 1
		[ "$(guest_journal_bytes)" -gt "$before" ]
		opcontrol --dump
	done
	opcontrol --stop
	opcontrol --status >counted
	date -s "@$((began + 60))" # the next case shares this boot
}

host() {
	local all turn year own other
	report -l
	expect_no_match warnings '[Dd]amage|missing|WARNING'
	all=$(samples '.*')
	expect_equal "$all" "$(awk '/^Samples:/ { n += $NF } /^Filtered samples:/ { n -= $NF } END { print n }' counted)" \
		"the number of samples"
	for turn in 2031:heavy:light 2036:light:heavy; do
		IFS=: read -r year own other <<<"$turn"
		TZ=UTC report -l "--since=$year-06-01" "--until=$year-06-02"
		expect_between "$(samples "$own")" $((all / 8)) $((all / 3)) "the samples of $year's own work"
		expect_equal "$(samples "$other")" 0 "the samples of other years in $year"
	done
	TZ=UTC report -l --since=2024-06-01 --until=2024-06-02
	expect_between "$(samples heavy)" $((all / 8)) $((all / 3)) "the samples of 2024's own work"
	expect_between "$(samples light)" $((all / 8)) $((all / 3)) "the samples from before the clock was set"
}
