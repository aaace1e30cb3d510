# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# More programs from Debian for the architecture $variant, beside those of debian-programs.sh.

build() {
	debian_unpack bookworm "$variant" root liblz4-1 liblzma5 lua5.4 zstd

	mkdir -p "$out/bin" "$out/lib"
	cp root/usr/bin/{lua5.4,zstd} "$out/bin"
	cp -P root/{,usr/}lib/"$(target_triplet "$variant")"/*.so* "$out/lib"
}
