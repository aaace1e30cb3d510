# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# The sources of the libraries that the board side cannot do without.

build() {
	local package
	for package in zlib popt elfutils; do
		debian_source "$package"
		mv "$package" "$out"
	done
}
