# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# One session spans two boots with the kernel at different addresses, and each function has a single row.

boards=(arm64-nopmu)
boots=2

guest() {
	grep -m 1 ' _stext$' /proc/kallsyms >"text.$boot"
	opcontrol --start
	dd if=/dev/zero of=/dev/null bs=1M count=100
	opcontrol --shutdown
	[ "$boot" != 1 ] || cp -R /var/lib/oprofile first
}

host() {
	local once
	! cmp text.1 text.2 || fail "the kernel did not move"
	session=first report -l
	once=$(samples __arch_clear_user)
	expect_at_least "$once" 50 "the number of samples from the first boot"
	report -l
	expect_between "$(grep -c ' __arch_clear_user$' report)" 1 1 "the number of rows"
	expect_between "$(samples __arch_clear_user)" $((once * 18 / 10)) $((once * 22 / 10)) "the number from both boots"
}
