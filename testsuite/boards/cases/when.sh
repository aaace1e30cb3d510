# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A default daemon's timeline. Init starts it before the clock is set, and it shows the boot, with the clock and
# without. Later, it finds nothing in an idle machine, and a spike of 2 s in a steady load.

boards=(arm-nopmu)

prepare() {
	install_workload
	"${tools}gcc" -O2 -g -I"$source_dir" -o spike "$source_dir/testsuite/workloads/spike.c"
	install_program spike
	install -D "$source_dir/packaging/oprofile.init" "$root/etc/init.d/S20oprofile"
}

guest() {
	began=$(date +%s)
	date -u -s '1970-01-02 00:00:00' # the kernel refuses a time below its uptime
	env -i PATH=/sbin:/bin /etc/init.d/S20oprofile start
	/opt/workload light 1500
	opcontrol --mark=network
	sleep 2
	opcontrol --dump
	cp -r /var/lib/oprofile undated
	date -u -s '2031-06-01 12:00:00'
	/opt/workload heavy 1500
	keep_session booted
	date -s "@$((began + 60))" # the next case shares this boot

	opcontrol --start
	sleep 8
	keep_session idle

	opcontrol --start
	/opt/spike 4500 2000 3500 >truth
}

# The rows of --timeline in which the function stands out, as one window, hold it and not the other.
expect_stage() { # FUNCTION OTHER TIME_PATTERN
	local window
	report --timeline -n
	expect_match report "^$3 +$3 .* $1\$"
	mapfile -t window < <(awk -v name="$1" '$NF == name { first = first ? first : $1; last = $2 }
		END { print "--since=" first; print "--until=" last }' report)
	report -l "${window[@]}"
	expect_between "$(samples "$1")" 1000 1900 "the samples of $1 in its rows"
	expect_equal "$(samples "$2")" 0 "the samples of $2 in them"
}

host() {
	local start end window
	export TZ=UTC
	session=undated expect_stage light heavy 'boot\+[0-9.]+s'
	session=booted expect_stage light heavy '2031-06-01T11:59:5[0-9.]+'
	session=booted expect_stage heavy light '2031-06-01T1[12]:[0-9:.]+'
	session=booted report -l --until=mark:network
	expect_between "$(samples light)" 1000 1600 "the samples before the mark"
	expect_match report '^Window: from 2031-06-01 11:59:'
	expect_equal "$(samples heavy)" 0 "the later samples before it"

	session=idle report --overview
	expect_match report '^Over .* the machine .* was [0-4]\.[0-9]% busy'
	expect_no_match report 'stands out'

	report --overview
	expect_match report '^[0-9:.]+ +[23].00 s +spike +spike_work$'
	expect_equal "$(grep -c ' s  ' report)" 1 "the number of times that stand out"
	expect_between "$(wc -l <report)" 10 23 "the number of lines"
	mapfile -t window < <(grep -Eo -e '--(since|until)=[^ ]+' report)
	report -l "${window[@]}"
	expect_between "$(samples spike_work)" 1600 2200 "the samples of the spike in the window that was suggested"
	read -r start end <truth
	report -l "--since=boot+${start}s" "--until=boot+${end}s" command:spike
	expect_match report '^Note: .* an estimate'
	expect_share "$(samples spike_work)" "$(samples '.*')" 100 20 "the spike's share of its own time"
}
