# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# Debian's static libraries and busybox for the architecture $variant.

build() {
	local triplet
	triplet=$(target_triplet "$variant")
	debian_unpack bookworm "$variant" root busybox-static \
		libpopt-dev libelf-dev libdw-dev zlib1g-dev liblzma-dev libbz2-dev libpfm4-dev check libsubunit-dev

	mkdir -p "$out"/{bin,include,lib/pkgconfig}
	cp root/bin/busybox "$out/bin"
	cp -R root/usr/include/. /usr/include/xxhash.h "$out/include"
	find root -name '*.a' -exec cp -t "$out/lib" {} +
	for file in root/usr/lib/"$triplet"/pkgconfig/*.pc; do
		sed -e "s|^prefix=.*|prefix=$out|" -e "s|^libdir=.*|libdir=$out/lib|" \
			-e "s|^includedir=.*|includedir=$out/include|" "$file" >"$out/lib/pkgconfig/${file##*/}"
	done
}
