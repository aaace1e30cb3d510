# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# Debian's systemd for the architecture $variant, with its libraries and none of its units.

build() {
	local triplet
	triplet=$(target_triplet "$variant")
	debian_unpack bookworm "$variant" root systemd libsystemd-shared libacl1 libapparmor1 libaudit1 \
		libblkid1 libc6 libcap-ng0 libcap2 libcrypt1 libgcc-s1 libgcrypt20 libgpg-error0 libip4tc2 libkmod2 \
		liblz4-1 liblzma5 libmount1 libpam0g libpcre2-8-0 libseccomp2 libselinux1 libssl3 libzstd1

	mkdir -p "$out/bin" "$out/lib/systemd" "$out/lib/$triplet"
	cp root/bin/systemctl "$out/bin"
	cp root/lib/systemd/systemd "$out/lib/systemd"
	cp -P root/{,usr/}lib/"$triplet"/*.so* root/usr/lib/"$triplet"/systemd/*.so "$out/lib/$triplet"
}
