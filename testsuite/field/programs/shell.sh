# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# Shell scripts: gzip's zgrep, which starts several processes for each file, most of them shorter
# than a sampling period. With -P, each grep also generates code.

needs='dash zgrep'

prepare() {
	install_part shell dash gzip grep sed expr cat
	mkdir pages
	cp "$OP_SOURCE"/doc/*.[1-8] pages
	gzip pages/*
}

# With fewer samples, the few stacks that end early in the loader could add up to a warning.
run() {
	part shell repeat $((18 * scale)) dash "$(type -P zgrep)" -cP '(\w+)\W+(\w+\W+){0,9}\1\b|^\.Sh' pages/*
}
