# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# A session with sample files, a journal and saved symbols needs nothing else of its board. testsuite/golden/make keeps
# these sessions, from every board.

boards=("${OP_PORTABLE_BOARDS:-s390x}")

prepare() {
	"${tools}gcc" -O2 -static -fno-omit-frame-pointer -I"$source_dir" -o portable "$programs/workload.c" "$programs/light.c"
	install_program portable
	cp "$source_dir/testsuite/golden/record" "$root/opt"
}

guest() {
	use_one_cpu
	[ "$cpus" = 1 ] || set_sample_rate 10000000
	sh -e /opt/record /opt/portable 400
}

host() {
	mkdir -p nothing
	session=golden root=$PWD/nothing report -l --merge=all
	expect_three_to_one
	expect_equal "$(samples '.*')" "$(<golden/stored)" "the number of samples"
}
