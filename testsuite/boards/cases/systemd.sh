# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# The unit starts at boot under the real systemd. Confined as it is, the daemon still names another
# user's private and deleted programs, and the kernel's functions.

boards=(arm64)
kernel_options='rdinit=/lib/systemd/systemd systemd.unit=cases.service systemd.log_target=console'

prepare() {
	local units=$root/etc/systemd/system
	install_workload
	"${tools}gcc" -O2 -I"$source_dir" -o "$root/opt/private" "$programs"/{workload,light}.c
	cp -R "$(cached debian-systemd@arm64)"/{bin,lib} "$root"
	# The loader must be of a piece with the C library.
	ln -sf aarch64-linux-gnu/ld-linux-aarch64.so.1 "$root/lib"
	make -s -C "$(product_dir arm64)" install-data-local DESTDIR="$root"

	mkdir -p "$units/oprofile.service.d" "$root/run" "$root/root/.oprofile"
	echo FREQUENCY=997 >"$root/root/.oprofile/daemonrc_new"
	touch "$root/etc/machine-id" "$root/etc/os-release"
	printf '[Unit]\nDefaultDependencies=no\n' | tee "$units"/{sysinit,basic,shutdown}.target >/dev/null
	printf '[Service]\nStandardError=append:/tmp/journal\n' >"$units/oprofile.service.d/log.conf"
	printf '[Unit]\nWants=oprofile.service\nAfter=oprofile.service\n[Service]\nExecStart=/init\n' \
		>"$units/cases.service"
}

guest() {
	set_cpu 1 0 # the unwinder falls behind when emulated CPUs take turns
	cat /tmp/journal
	pid=$(cat /var/lib/oprofile/lock)
	[ "$(systemctl show --value -p MainPID oprofile)" = "$pid" ]
	cat "/proc/$pid/status" >confinement
	attempt writing touch "/proc/$pid/root/etc/written"
	ls /root/.oprofile >settings

	as_user 'mkdir -m 700 /tmp/own && cp /opt/private /tmp/own && /tmp/own/private split 1000'
	rm -r /tmp/own /opt/private
	dd if=/dev/zero of=/dev/null bs=1M count=20
	opcontrol --save=private
	opcontrol --callgraph=8 --image=/opt/workload
	systemctl restart oprofile
	/opt/workload heavy 1500
	systemctl stop oprofile
	systemctl show -p Result oprofile >stopped
	keep_session service

	mkdir -p /data/oprofile
	opcontrol --session-dir=/data/oprofile
	attempt elsewhere systemctl start oprofile
	cp /tmp/journal .
	printf '[Service]\nReadWritePaths=/data/oprofile\n' >/etc/systemd/system/oprofile.service.d/data.conf
	systemctl daemon-reload
	systemctl restart oprofile
	opcontrol --shutdown
	while systemctl -q is-active oprofile; do sleep 0.1; done
	systemctl show -p ActiveState oprofile >ended
}

host() {
	expect_match confinement '^Seccomp:.2'
	expect_match confinement '^NoNewPrivs:.1'
	expect_match writing 'Read-only file system'
	expect_text settings <<<daemonrc
	expect_line stopped Result=success
	expect_status elsewhere 1
	expect_match journal '/data/oprofile.*Read-only file system'
	expect_line ended ActiveState=inactive

	session=service
	rm -f "$root/opt/private"
	report -l session:private /tmp/own/private
	expect_three_to_one
	report -l -n -m all session:private '*/kallsyms'
	expect_at_least "$(grep -vc 'kallsyms$' report)" 3 "the number of kernel functions"
	report -l --inclusive /opt/workload
	expect_at_least "$(samples heavy)" 100 "the samples that the last write held"
	expect_at_least "$(samples main 2)" 100 "the stacks that reach main"
}
