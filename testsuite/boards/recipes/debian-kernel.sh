# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# Debian's own kernel for the architecture $variant, and the few modules that cases load.

build() {
	local flavour=${variant/armhf/armmp} package module
	local modules=(virtio_mmio virtio_blk crc32c_generic crc16 mbcache jbd2 ext4 raid6_pq)
	package=$(debian_apt bookworm "$variant" apt-cache depends "linux-image-$flavour" |
		sed -n 's/^ *Depends: \(linux-image-.*\)/\1/p')
	debian_apt bookworm "$variant" apt-get download "$package"

	# An architecture builds some of these in, or lacks them, so pick from the listing.
	dpkg-deb --fsys-tarfile ./*.deb >files.tar
	for module in "${modules[@]}"; do echo "/$module.ko"; done >wanted
	printf '%s\n' /boot/vmlinuz- /boot/config- /vexpress-v2p-ca9.dtb >>wanted
	tar -tf files.tar | grep -F -f wanted | tar -xf files.tar -T -

	mkdir "$out/modules"
	find . -name '*.ko' -exec cp -t "$out/modules" {} +
	find . -name '*.dtb' -exec cp -t "$out" {} +
	cp boot/vmlinuz-* "$out/kernel"
	cp boot/config-* "$out/.config"
}
