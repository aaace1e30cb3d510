# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# A JIT with helper threads, in a very large C++ program: the TypeScript compiler.

needs='node tsc'
with_generated_code='bin/node|libnode' # V8's built-in functions
without_tables="anon|$with_generated_code"

prepare() {
	install_part node node
}

run() {
	part node repeat "$scale" node "$(type -P tsc)" --lib es5 --typeRoots none --target es5 --allowJs \
		--outFile /dev/stdout "$OP_SOURCE/testsuite/scenario/report-html.js"
}
