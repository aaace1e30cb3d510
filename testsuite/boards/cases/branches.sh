# shellcheck shell=bash disable=SC2034,SC2154 # doc/boards.md describes a case's variables
# Bursts match single-stepping, and holds disturb and invent nothing, at each width. Then the whole
# loop: record on the board, and for arm64 export and BOLT on the host, and run the result on the board.
boards=(arm64 arm)
boots=2

# link_with_emulator OUTPUT SOURCE...: the rest of the product is static, and is built without it.
link_with_emulator() {
	"${tools}gcc" -o "$1" "${flags[@]}" "${@:2}" objects/*.o "$product"/lib{daemon,op}.a -pthread \
		-Wl,--gc-sections "$libraries"/lib/lib{popt,elf,z}.a -L"$emulator/lib" -lunicorn -lcapstone
}

build_subjects() { # WIDTH TOOL_PREFIX FLAG...
	build_kinds "$source_dir" "$2" "kinds$1" -static "${@:3}"
	local name
	for name in subject storm locals; do
		"${2}gcc" -O2 -D_GNU_SOURCE -I"$source_dir" -static -o "$name$1" \
			"$source_dir/testsuite/branches/$name.c" -pthread
	done
	install_program "kinds$1" "subject$1" "storm$1" "locals$1"
}

prepare() {
	local product libraries emulator flags
	product=$(product_dir "$arch") libraries=$(target_libraries "$arch")
	emulator=$(cached "debian-emulator@$arch")
	flags=(-O0 -I"$source_dir" -include "$product/config.h" -isystem "$libraries/include"
		-isystem "$emulator/include")
	mkdir objects
	(cd objects && "${tools}gcc" -c "${flags[@]}" "$source_dir"/daemon/source/bursts/{emulator,isa,target}/*.c \
		"$source_dir"/daemon/opbranches/*.c)
	mv objects/main.o .
	link_with_emulator opbranches main.o
	link_with_emulator truth "$source_dir"/testsuite/branches/{truth,native-arm}.c
	cp "$emulator"/lib/lib{unicorn.so.2,capstone.so.4} "$root/lib"
	install_needed_libraries "$emulator/lib/libunicorn.so.2"

	# shellcheck source=testsuite/branches/lib.sh
	. "$source_dir/testsuite/branches/lib.sh"
	build_subjects 32 arm-linux-gnueabihf- -mfpu=neon
	[ "$arch" != arm64 ] || build_subjects 64 "$tools"
	if [ "$arch" = armhf ]; then
		"$(target_tools armhf-musl)gcc" -O2 -I"$source_dir" -static -o localsmusl \
			"$source_dir/testsuite/branches/locals.c"
		install_program localsmusl
	fi
	"${tools}gcc" -O2 -Wl,--emit-relocs -o loop "$source_dir/testsuite/branches/loop.c"
	install_program opbranches truth loop
}

guest_record() {
	PATH=$PATH:/opt operf --branches --branch-overhead=100 --events=TIMER "$@"
}

guest() {
	if [ "$boot" = 2 ]; then
		[ "$board" != arm64 ] || /opt/loop.bolt 100000 >after
		return
	fi
	use_one_cpu # or QEMU may never give the helper's CPU a turn
	for kinds in /opt/kinds??; do
		width=${kinds#/opt/kinds}
		# Not atomics, nor the exceptions that use them: an exclusive store always fails when stepped.
		for kind in integers floats; do
			[ "$board" = arm64 ] || break # a 32-bit kernel cannot step
			/opt/truth step 2 "$kinds" "$kind" >"$kind-$width.truth"
		done
		guest_record --session-dir="storm-$width" "/opt/storm$width" 350 >"storm-$width.printed"
		for habit in sweeps calls; do
			guest_record --session-dir="$habit-$width" "/opt/subject$width" "$habit" 600 ||
				echo $? >"$habit-$width.status"
		done
	done
	for program in /opt/locals*; do
		width=${program#/opt/locals}
		guest_record --session-dir="locals-$width" "$program" 600 || echo $? >"locals-$width.status"
	done
	guest_record --session-dir=recorded /opt/loop 20000000
	/opt/loop 100000 >before
	if [ "$board" = arm ]; then # no board has a kernel without SMP, so this one is made to look so
		grep -v IPI /proc/interrupts >interrupts
		mount -o bind interrupts /proc/interrupts
		guest_record --session-dir=without-smp /opt/loop 2000000 2>without-smp.log
		umount /proc/interrupts
	fi
}

between_boots() {
	[ "$board" = arm64 ] || return 0
	opexport --session-dir=recorded --format=bolt-preagg -o profile "$files/loop"
	/usr/lib/llvm-19/bin/llvm-bolt "$files/loop" -pa -data profile -o "$files/loop.bolt" \
		-reorder-blocks=ext-tsp -reorder-functions=hfsort -split-functions >"$files/bolt.log"
	install_program "$files/loop.bolt"
}

ledger_item() { # SESSION ITEM
	opreport --session-dir="$1" --stats --json | jq ".ledger.$2"
}

host() {
	local file
	for file in storm-??; do
		expect_line "$file.printed" undisturbed
		expect_at_least "$(ledger_item "$file" burst_holds)" 30 "the holds in $file"
	done
	for file in sweeps-?? calls-?? locals-?? locals-musl; do
		[ "$board/$file" != arm64/locals-musl ] || continue
		expect_line "$file.status" 7
		opreport --session-dir="$file" --image-path="$files" --branches >"$file.branches" || :
		expect_no_match "$file.branches" ':never\+'
		case $board/$file in
		*/sweeps-*) expect_match "$file.branches" ':expect_same\+' ;;
		*/calls-*) expect_at_least "$(ledger_item "$file" burst_calls_passed)" 1 "the calls in $file" ;;
		arm64/locals-32) ;; # the kernel tells a 64-bit helper nothing that leads to its thread pointer
		*) expect_at_least "$(ledger_item "$file" ended_length)" 1 "whole bursts in $file" ;;
		esac
	done
	opreport --session-dir=recorded --image-path="$files" --branches >branches
	awk '/loop:often\+0x0$/ { often += $1 } /loop:seldom\+0x0$/ { seldom += $1 }
		END { exit !(seldom > 50 && often > 6.5 * seldom && often < 7.5 * seldom) }' branches
	if [ "$board" = arm ]; then
		expect_match without-smp.log 'Only addresses are recorded.* runs with SMP'
		expect_at_least "$(ledger_item locals-musl ended_length)" "$(ledger_item locals-musl ended_unknown)" "whole bursts under musl"
		return
	fi
	for file in {integers,floats}-{32,64}.truth; do
		awk '$2 == "confirmed" { ok = $1 >= 50 } END { exit !ok }' "$file"
	done
	grep -Eq ' [1-9][0-9]* out of .* have non-empty execution profile' "$files/bolt.log"
	[ -s before ]
	cmp before after
}
