# shellcheck shell=bash disable=SC2034,SC2154 # doc/boards.md describes a case's variables
# Bursts match single-stepping, at both widths. Then the whole loop: record on the board, export and
# BOLT on the host, and run the result on the board.
boards=(arm64)
boots=2

# link_with_emulator OUTPUT SOURCE: the rest of the product is static, and is built without it.
link_with_emulator() {
	"${tools}gcc" -o "$1" "${flags[@]}" "$2" objects/*.o "$product"/lib{daemon,op}.a -pthread \
		-Wl,--gc-sections "$libraries/lib/libpopt.a" -L"$emulator/lib" -lunicorn -lcapstone
}

prepare() {
	local product libraries emulator flags
	product=$(product_dir arm64) libraries=$(target_libraries arm64)
	emulator=$(cached debian-emulator@arm64)
	flags=(-O0 -I"$source_dir" -include "$product/config.h" -isystem "$libraries/include"
		-isystem "$emulator/include")
	mkdir objects
	(cd objects && "${tools}gcc" -c "${flags[@]}" "$source_dir"/daemon/branches/emulator/*.c \
		"$source_dir"/daemon/branches/tracer/{hold,maps,native-arm,sandbox,tracer}.c)
	link_with_emulator opbranches "$source_dir/daemon/branches/tracer/main.c"
	link_with_emulator truth "$source_dir/testsuite/branches/truth.c"
	cp "$emulator"/lib/lib{unicorn.so.2,capstone.so.4} "$root/lib"
	install_needed_libraries "$emulator/lib/libunicorn.so.2"

	# shellcheck source=testsuite/branches/lib.sh
	. "$source_dir/testsuite/branches/lib.sh"
	build_kinds "$source_dir" "$tools" kinds64 -static
	build_kinds "$source_dir" arm-linux-gnueabihf- kinds32 -static -mfpu=neon
	"${tools}gcc" -O2 -Wl,--emit-relocs -o loop "$source_dir/testsuite/branches/loop.c"
	install_program opbranches truth kinds64 kinds32 loop
}

guest() {
	if [ "$boot" = 2 ]; then
		/opt/loop.bolt 100000 >after
		return
	fi
	# Not atomics, nor the exceptions that use them: an exclusive store always fails when stepped.
	for kind in integers floats; do
		/opt/truth step 2 /opt/kinds64 "$kind" >"$kind-64.truth"
		/opt/truth step 2 /opt/kinds32 "$kind" >"$kind-32.truth"
	done
	PATH=$PATH:/opt operf --session-dir=recorded --branches --branch-overhead=100 --events=TIMER \
		/opt/loop 70000000
	/opt/loop 100000 >before
}

between_boots() {
	opexport --session-dir=recorded --format=bolt-preagg -o profile "$files/loop"
	/usr/lib/llvm-19/bin/llvm-bolt "$files/loop" -pa -data profile -o "$files/loop.bolt" \
		-reorder-blocks=ext-tsp -reorder-functions=hfsort -split-functions >"$files/bolt.log"
	install_program "$files/loop.bolt"
}

host() {
	local file
	for file in *.truth; do
		awk '$2 == "confirmed" { ok = $1 >= 50 } END { exit !ok }' "$file"
	done
	opreport --session-dir=recorded --image-path="$files" --branches >branches
	awk '/loop:often\+0x0$/ { often += $1 } /loop:seldom\+0x0$/ { seldom += $1 }
		END { exit !(seldom > 50 && often > 6.5 * seldom && often < 7.5 * seldom) }' branches
	grep -Eq ' [1-9][0-9]* out of .* have non-empty execution profile' "$files/bolt.log"
	[ -s before ]
	cmp before after
}
