# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# A static program with its own scheduler and stacks, and no .eh_frame: gofmt reads Go's library.

needs='go gofmt'
without_tables='gofmt'

prepare() {
	install_part go gofmt
	ln -s "$(go env GOROOT)/src" library
}

run() {
	part go repeat "$scale" gofmt library/net/http/ library/go/types/*.go | cksum
}
