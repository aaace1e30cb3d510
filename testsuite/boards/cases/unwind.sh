# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# Whole stacks with no frame pointers: by tables or from the code on arm64 and in Thumb, and none on SH4.

boards=(arm64-nopmu arm sh4)

prepare() {
	local flags=(-O2 -fomit-frame-pointer -funwind-tables "-I$source_dir")
	"${tools}gcc" "${flags[@]}" -o deep "$source_dir/testsuite/workloads/deep.c"
	install_program deep
	if [ "$board" = arm ]; then
		"${tools}gcc" "${flags[@]}" -o sines "$source_dir/testsuite/stacks/sines.c" -pthread -lm
		install_program sines
	elif [ "$board" = arm64-nopmu ]; then
		"$(target_tools armhf)gcc" "${flags[@]}" -static -o deep32 "$source_dir/testsuite/workloads/deep.c"
		"${tools}gcc" "${flags[@]}" -fno-unwind-tables -fno-asynchronous-unwind-tables -o bare \
			"$source_dir/testsuite/workloads/deep.c"
		install_program deep32 bare
	fi
}

# Long enough that loading the program, which is not under main, is a small part.
guest() {
	# Emulated CPUs take turns on one clock, and a recorder that waits for its turn loses stacks.
	[ "$cpus" = 1 ] || set_cpu 1 0
	opcontrol --start --callgraph=40 --event=TIMER:4000037 --separate=kernel --image=/opt/deep,/opt/deep32,/opt/bare
	/opt/deep 8000 recursion alloca library signal
	[ "$board" != arm64-nopmu ] || /opt/deep32 8000 recursion alloca library signal
	[ "$board" != arm64-nopmu ] || /opt/bare 2500 recursion alloca library signal
	opcontrol --shutdown
	# Stacks at the default rate must leave a slow CPU time for the program and the recorder.
	[ "$board" != arm ] || operf -g -d default-rate /opt/deep 2000 recursion
	[ "$board" != arm ] || operf -g -d threads -e TIMER:4000037 /opt/sines 1500
}

expect_to_reach_main() { # PROGRAM PERCENT
	report -l --inclusive -m all -n "$1"
	local all share
	all=$(samples '.*')
	expect_at_least "$all" 400 "the number of samples"
	share=$((1000 * $(samples main 2) / all))
	note "$((share / 10)).$((share % 10))% of $all"
	expect_at_least "$share" "$(($2 * 10))" "the share of stacks that reach main, in thousandths"
}

host() {
	case $board in
	sh4)
		report -c /opt/deep
		cat report warnings >both
		expect_match both 'SuperH kernels give no user stacks'
		;;
	arm)
		expect_to_reach_main /opt/deep 95
		session=default-rate report -l
		expect_match report '^Counted CPU_CYCLES '
		expect_no_match warnings 'were lost'
		expect_at_least "$(samples '.*')" 1000 "the number of samples at the default rate"

		# A thread's stack is whole, though start_thread() and sin() have no tables.
		session=threads report -c
		expect_match report spin_in_thread
		expect_no_match warnings 'end early in'
		;;
	*)
		expect_to_reach_main /opt/deep 99
		expect_to_reach_main /opt/deep32 95
		expect_to_reach_main /opt/bare 97
		;;
	esac
}
