# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# Real programs from Debian for the architecture $variant, and their libraries but for the C library.

build() {
	local triplet
	triplet=$(target_triplet "$variant")
	debian_unpack bookworm "$variant" root dash grep gzip libpcre2-8-0 libreadline8 libsqlite3-0 libtinfo6 \
		sqlite3 zlib1g

	mkdir -p "$out/bin" "$out/lib"
	cp root/bin/{dash,grep,gzip} root/usr/bin/sqlite3 "$out/bin"
	cp -P root/{,usr/}lib/"$triplet"/*.so* "$out/lib"
}
