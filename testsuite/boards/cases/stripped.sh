# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# The board has stripped C++ binaries; the host has the unstripped ones, under other names.

boards=(arm64 arm sh4)

build_shapes() { # NAME SCALE BUILD_ID
	local compiler=("${tools}g++" -O2 -g "-I$source_dir" "-Wl,--build-id=$3" "$programs/shapes.cc")
	"${compiler[@]}" -DLIBRARY -fPIC -shared -o "lib$1.so" "-Wl,-soname,lib$1.so"
	"${compiler[@]}" "-DSCALE=$2" -o "$1" "./lib$1.so" -Wl,-rpath,/opt
}

prepare() {
	mkdir unstripped other-build
	for kind in sha1 none; do
		build_shapes "shapes-$kind" 5 "$kind"
		cp "shapes-$kind" other-build
		build_shapes "shapes-$kind" 3 "$kind"
		cp "shapes-$kind" "unstripped/program.$kind"
		cp "libshapes-$kind.so" "unstripped/library.$kind"
		"${tools}strip" "shapes-$kind" "libshapes-$kind.so"
		install_program "shapes-$kind" "libshapes-$kind.so"
	done
}

guest() {
	opcontrol --start --separate=kernel --frequency=997
	/opt/shapes-sha1
	/opt/shapes-none
	dd if=/dev/zero of=/dev/null bs=1M count=20
	opcontrol --shutdown
	cut -d' ' -f3 /proc/kallsyms >kernel-names
}

host() {
	local kind
	for kind in sha1 none; do
		report -l -g -p "$files/unstripped" "/opt/shapes-$kind"
		expect_match report 'shapes\.cc:[0-9]+ .* shapes::Mesh<int>::refine\(int\)$'
		expect_match report 'shapes\.cc:[0-9]+ .* shapes::measure\(double\)$'
		expect_at_least "$(samples 'shapes::Mesh<int>::refine\(int\)')" 350 "the program's samples"
		expect_at_least "$(samples 'shapes::measure\(double\)')" 100 "the library's samples"

		report -l -p "$files/other-build" "/opt/shapes-$kind"
		expect_no_match report 'refine'
		report --explain -p "$files/other-build" "/opt/shapes-$kind"
		expect_match report "other-build/shapes-$kind"
	done

	report -l -n -m all -D none '*/kallsyms'
	awk '$NF !~ /kallsyms$/ { print $NF }' report >named
	expect_at_least "$(wc -l <named)" 3 "the number of kernel functions"
	! grep -Fxvf kernel-names named || fail "those are not the board's kernel symbols"
}
