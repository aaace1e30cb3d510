# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# A JIT with helper threads, in a very large C++ program: the TypeScript compiler.

needs='node tsc'
without_tables='anon|bin/node' # generated code, and V8's built-in functions

prepare() {
	install_part node node
}

run() {
	part node repeat "$scale" node "$(type -P tsc)" --lib es5 --typeRoots none --target es5 --allowJs \
		--outFile /dev/stdout "$OP_SOURCE/testsuite/scenario/report-html.js"
}
