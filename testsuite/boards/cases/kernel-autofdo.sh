# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# The kernel's samples and its vmlinux become a profile, with which GCC compiles a file of that kernel.

boards=(sh4)

prepare() {
	cp "$(cached sh4-kernel)"/{vmlinux,read_write.i} .
}

guest() {
	opcontrol --start --frequency=997
	dd if=/dev/zero of=/dev/null bs=1 count=300000
}

host() {
	opexport --format=gcc --entry-counts -o gcc --session-dir="$PWD/session" "$files/vmlinux" 2>summary
	opexport --format=llvm -o llvm --session-dir="$PWD/session" "$files/vmlinux" 2>summary
	note "$(grep used summary)"
	expect_match llvm '^vfs_read:[1-9]'
	expect_match llvm '^ [0-9]+: fsnotify_access:[1-9]'

	"${tools}gcc" -O2 -w -fauto-profile=gcc -fdump-ipa-afdo-details-blocks=dump -c "$files/read_write.i"
	awk '/^;; Function|^[a-z].*\)$/ { inside = /(^| )vfs_read \(/ } inside' dump >vfs_read
	expect_match vfs_read 'count [1-9][0-9]* \(auto FDO\)'
}
