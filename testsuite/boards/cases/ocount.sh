# shellcheck shell=bash disable=SC2034,SC2154 # doc/boards.md lists a case's variables
# ophelp knows the board's core, and ocount counts what the board's PMU allows.

boards=(all)

prepare() {
	install_workload
}

guest() {
	ophelp -r >name
	ophelp -d >default
	ocount -b /opt/workload split 20 >program 2>program-notes
	ocount -s -b /opt/workload split 20 >system
}

host() {
	case $arch in
	arm64) expect_text name '^ARM Cortex-A53$' ;;
	armhf) expect_text name '^ARM Cortex-A(9|15)$' ;;
	sh4) expect_text name '^SH775(0|1R)$' ;;
	esac
	case $pmu in
	working | noirq)
		expect_text default '^CPU_CYCLES:100000:0:1:1$'
		expect_text system '^CPU_CYCLES,[1-9][0-9]{5,},100\.00$'
		if [ "$arch" = sh4 ]; then
			expect_text program-notes 'restarts the counter'
		else
			expect_text program '^CPU_CYCLES,[1-9][0-9]{5,},100\.00$'
		fi
		;;
	dead) expect_text program-notes 'CPU_CYCLES never moved' ;;
	*)
		expect_text default '^TIMER:0:0:1:1$'
		expect_text program '^TIMER,[1-9][0-9]{5,},100\.00$'
		;;
	esac
}
