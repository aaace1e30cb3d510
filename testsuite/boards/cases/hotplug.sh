# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A CPU that is offline at the start is sampled and counted once it comes, and again after it has gone and come back.

boards=(arm64 arm64-noirq arm64-nopmu)

prepare() {
	install_workload
}

guest() {
	set_cpu 1 0
	event=CPU_CYCLES:1000003
	[ "$pmu" != none ] || event=TIMER:1000003
	opcontrol --start --separate=cpu "--event=$event"
	set_cpu 1 1
	sleep 2
	taskset 2 /opt/workload heavy 300
	# Too quick for anything but the event's own clock to show.
	set_cpu 1 0
	set_cpu 1 1
	sleep 2
	taskset 2 /opt/workload light 300
	taskset 1 /opt/workload light 300
	opcontrol --shutdown

	set_cpu 1 0
	ocount -s -c -b -e TIMER -f counts &
	until [ -e counts ]; do sleep 1; done
	set_cpu 1 1
	sleep 2
	set_cpu 1 0
	set_cpu 1 1
	sleep 3
	kill $!
	wait $!
}

host() {
	local steady low high
	report -l cpu:0
	steady=$(samples light)
	expect_at_least "$steady" 200 "the number of samples on the CPU that stayed"
	# Emulated CPUs share one clock, so what the other one does comes out of the workload's time.
	low=$((steady * 8 / 10)) high=$((steady * 12 / 10))
	report -l cpu:1
	expect_between "$(samples heavy)" "$low" "$high" "the number after coming online"
	expect_between "$(samples light)" "$low" "$high" "the number after coming back"
	expect_at_least "$(awk -F, '$1 == 1 { print int($3 / 1e6) }' counts)" 3500 \
		"the milliseconds that ocount counted on the CPU that came twice"
}
