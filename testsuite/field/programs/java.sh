# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# A JIT with compiler and collector threads, and an interpreter that is generated code too: javap.

needs='java javap'
without_tables='anon'

prepare() {
	local home
	home=$(dirname "$(realpath "$(type -P javap)")")/..
	install_part java "$home/bin/javap"
	ln -s "$home/lib" parts/java/lib # where the launcher looks for the virtual machine
}

run() {
	part java repeat "$scale" javap -c -p java.lang.{String,Character,Class} java.util.{Arrays,HashMap}
}
