# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# Debian's Unicorn and Capstone for the architecture $variant. Only the shared ones link.

build() {
	debian_unpack bookworm "$variant" root libunicorn-dev libunicorn2 libcapstone-dev libcapstone4
	mkdir -p "$out/lib"
	cp -R root/usr/include "$out"
	cp -P root/usr/lib/"$(target_triplet "$variant")"/lib{unicorn,capstone}.so* "$out/lib"
}
