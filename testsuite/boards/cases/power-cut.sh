# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A session on ext4 loses its power at seeded points of a flush and a checkpoint. Each time it opens, holds all that was
# dumped, counts nothing twice, and records the gap.
#
# Each boot but the last ends with the machine stopped dead. A boot is slow, so most cuts shut down only the file system,
# which drops what it has not written. OP_BOOTS asks for more boots.

boards=(arm)
boots=${OP_BOOTS:-2}
qemu_options=(-drive 'if=none,id=flash,format=raw,cache=unsafe,file=flash.img' -device 'virtio-blk-device,drive=flash,serial=flash')

prepare() {
	install_workload
	"${tools}gcc" -O2 -o cut-power "$programs/cut-power.c"
	install_program cut-power
	install_modules crc32c_generic crc16 mbcache jbd2 ext4
	truncate -s 32M flash.img
	PATH=$PATH:/usr/sbin mkfs.ext4 -q -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 flash.img
	echo "$boots" >"$root/etc/last-boot"
}

guest_stored() {
	opcontrol --status | awk '/^Samples:/ { n += $NF } /^(Lost|Filtered) samples:/ { n -= $NF } END { print n }'
}

guest_now_ms() {
	awk '{ printf "%d\n", $1 * 1000 }' /proc/uptime
}

# Keeps a copy of what the last cut left.
guest_mount() {
	mount -t ext4 "/dev/$disk" /flash
	cuts=$(wc -l <rounds)
	[ "$cuts" = 0 ] || cp -R /flash/oprofile "cut.$cuts"
}

# Adds a line to `rounds`: the samples that were dumped, the most that were taken after that, and what the cut is aimed
# at. Before a checkpoint, only the dump has had a reason to write.
guest_record() {
	if [ $((cuts % 2)) = 0 ]; then aim=flush interval=20ms; else aim=checkpoint interval=1h; fi
	opcontrol --start --session-dir=/flash/oprofile --event=TIMER:1000003 --no-vmlinux --image=/opt/workload \
		"--flush-interval=$interval"
	/opt/workload split 150
	opcontrol --dump
	dumped=$(guest_stored)
	began_ms=$(guest_now_ms)
	/opt/workload split 5
	echo "$dumped $(($(guest_now_ms) - began_ms + 10)) $aim" >>rounds
	daemon=$(cat /flash/oprofile/lock) turn=$((cuts / 2))
	if [ $aim = flush ]; then paused=0 writes=$((turn % 5 + 1)); else paused=$daemon writes=$((turn * 9 % 37)); fi
}

guest_written_kib() {
	sync
	awk '{ print int($7 / 2) }' "/sys/block/$disk/stat"
}

# What ten flushes of less than a block cost the disk.
guest_weigh_flushes() {
	opcontrol --start --session-dir=/flash/weighed
	opcontrol --dump
	before=$(guest_written_kib)
	for _ in $(seq 10); do opcontrol --dump; done
	echo $((($(guest_written_kib) - before) / 10)) >flush-kib
	opcontrol --shutdown
}

guest() {
	for module in crc32c_generic crc16 mbcache jbd2 ext4; do insmod "/lib/modules/$module.ko"; done
	disk=$(find_disk flash)
	mkdir /flash
	touch rounds
	for _ in 1 2 3 4; do
		guest_mount
		guest_record
		/opt/cut-power "$paused" "$disk" "$writes" /flash
		kill -KILL "$daemon"
		until umount /flash; do usleep 10000; done
	done
	guest_mount
	if [ "$boot" = "$(cat /etc/last-boot)" ]; then
		guest_weigh_flushes
		return
	fi
	guest_record
	echo 0 >status
	hand_over
	/opt/cut-power "$paused" "$disk" "$writes"
}

ledger() {
	tr -d ' \t\n' <report | grep -o "\"$1\":[0-9]*" | head -n 1 | cut -d : -f 2
}

host() {
	local cut=0 held=0 gaps=0 least inside=0 dumped later aim
	while read -r dumped later aim; do
		session=cut.$((++cut))
		# Emptied, the mark of a recording that did not end means in a copy what it did in its place.
		truncate -c -s 0 "$session/samples/current/unfinished"
		report --stats --json >/dev/null
		expect_no_match warnings '[Dd]amage|is missing'
		expect_at_least "$dumped" 50 "the number of samples dumped"
		expect_between $(($(ledger stored) - held)) "$dumped" $((dumped + later)) "the gain before cut $cut"
		held=$(ledger stored)
		if [ "$aim" = flush ]; then least=1; else least=0; fi
		expect_between $(($(ledger gaps) - gaps)) "$least" 1 "the number of new gaps"
		gaps=$(ledger gaps)
		report -l
		expect_equal "$(samples '.*')" "$held" "the sum of the counts"
		[ "$(find "$session/samples/current" -name '*.[0-9]*' | sed -E 's/.*\.([0-9]+)(\.ops)?$/\1/' | sort -u | wc -l)" = 1 ] ||
			inside=$((inside + 1))
	done <rounds
	expect_equal "$cut" $((5 * boots - 1)) "the number of cuts"
	note "$cut cuts, $inside of them between two generations"
	note "a small flush writes $(<flush-kib) KiB"
}
