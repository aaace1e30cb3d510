# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# The unit tests of all that reads or writes bytes pass big-endian. They need no kernel, so qemu-user runs them.

boards=(s390x)

host() {
	local test tests=(testsuite/unit/{base,decode,engine,tracking,store,store_damage})
	cd "$(product_dir "$target")" || return
	CCACHE_DISABLE=1 make -s CFLAGS=-O0 "${tests[@]}"
	for test in "${tests[@]}"; do
		qemu-s390x "$test" >"$test.tap" || fail "$(grep -v '^ok' "$test.tap")"
	done
	note "$(cat "${tests[@]/%/.tap}" | grep -c '^ok') tests"
}
