# shellcheck shell=bash disable=SC2154 # set by run, describe_board and load_case
# Filling a guest's root file system, booting it, and bringing back its /out.

# guest_needs GUEST: a command for each thing that must be built first.
guest_needs() {
	describe_board "${1%+*}"
	printf '%s\n' "cached $(kernel_recipe "$arch")" "cached $(busybox_recipe "$arch")" "build_product $target"
}

install_system() {
	local module_dir
	mkdir -p "$root"/{bin,cases,dev,etc,lib/modules,opt,out,proc,root,sys,tmp,var/lib}
	chmod 1777 "$root/tmp"
	cp -R "$(product_dir "$target")/stage/usr" "$root"
	cp "$(cached "$(busybox_recipe "$arch")")/bin/busybox" "$root/bin"
	cp "$boards_dir/guest/init" "$root"
	cp "$boards_dir/guest/functions.sh" "$root/etc"
	printf '%s\n' root:x:0:0::/root:/bin/sh user:x:1000:1000::/tmp:/bin/sh >"$root/etc/passwd"
	printf '%s\n' root:x:0: user:x:1000: >"$root/etc/group"
	module_dir=$(cached "$(kernel_recipe "$arch")")/modules
	[ -z "$disk" ] || cp "$module_dir"/virtio_{mmio,blk}.ko "$root/lib/modules"
}

# install_case GUEST CASE: runs prepare(), and gives the guest every function whose name begins with "guest".
install_case() {
	local log=$work_dir/guests/$1/$2.unprepared status
	(
		set -e
		unset -f guest_for guest_needs
		enter_case "$1" "$2"
		cd "$files"
		prepare
		compgen -A function guest | while read -r name; do declare -f "$name"; done >"$root/cases/$2"
	) >"$log" 2>&1 </dev/null
	status=$?
	[ "$status" != 0 ] || rm "$log"
}

boot() {
	local dir=$1 options=()
	echo "board=$board pmu=$pmu cpus=$cpus boot=$2" >"$root/etc/board"
	(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$dir/initramfs"
	write_device_tree "$board" "$dir/dtb"
	[ ! -e "$dir/dtb" ] || options+=(-dtb "$dir/dtb")
	if [ -n "$disk" ]; then
		rm -f "$dir/out.tar"
		truncate -s 256M "$dir/out.tar"
		options+=(-drive "if=none,id=out,format=raw,cache=unsafe,file=$dir/out.tar" -device "$disk,drive=out,serial=out")
	fi

	# The limit is only for a guest that hangs.
	timeout --foreground 600 "${qemu[@]}" "${options[@]}" "${qemu_options[@]}" -serial "file:$dir/console.log" \
		-kernel "$(cached "$(kernel_recipe "$arch")")/kernel" -initrd "$dir/initramfs" \
		-append "$command_line quiet panic=-1 $kernel_options"

	[ -n "$disk" ] ||
		tr -d '\r' <"$dir/console.log" | sed '1,/^begin out$/d; /^end out$/,$d' | base64 -d >"$dir/out.tar"
	rm -rf "$dir/out"
	mkdir "$dir/out"
	tar -xf "$dir/out.tar" -C "$dir/out" --no-same-owner --warning=no-timestamp
	rm "$dir/initramfs" "$dir/out.tar"
}

# run_guest GUEST CASE...: leaves the guest's /out in guests/GUEST/out. Failures show when the cases are judged.
run_guest() {
	local guest=$1 dir=$work_dir/guests/$1 case number
	shift
	rm -rf "$dir"
	mkdir -p "$dir"
	(
		board=${guest%+*} root=$dir/root
		describe_board "$board"
		install_system
		for case in "$@"; do
			install_case "$guest" "$case"
		done

		# A case with options or further boots is alone in its guest.
		load_case "$1"
		cd "$dir/files/$1" || exit
		for ((number = 1; number <= boots; number++)); do
			if [ "$number" != 1 ]; then
				[ "$(cat "$dir/out/$1/status")" = 0 ] || exit
				(
					set -e
					enter_case "$guest" "$1"
					cd "$dir/out/$1"
					between_boots
				)
				cp -R "$dir/out" "$root"
			fi
			boot "$dir" "$number"
		done
	) >"$dir/boot.log" 2>&1 </dev/null
}
