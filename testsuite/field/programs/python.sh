# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# An interpreter, which spends its time in one huge function: tabnanny reads the standard library.

needs=/usr/bin/python3

prepare() {
	install_part python python3
}

run() {
	part python repeat "$scale" python3 -B -m tabnanny -v /usr/lib/python3.*/{asyncio,email,unittest,xml}
}
