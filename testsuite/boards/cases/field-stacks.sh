# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a case's variables
# The field suite's stacks on 32-bit Arm, under `operf -g`: stripped programs as Debian ships them,
# a threaded C++ program, and a program that uses musl. The C code in them has no unwind tables.

boards=(arm)

prepare() {
	local home=$root/opt/stacks musl recipe
	mkdir -p "$home"
	for recipe in debian-programs debian-stack-programs; do
		cp -R "$(cached "$recipe@$arch")"/{bin,lib} "$home"
	done
	"${tools}g++" -O2 -s -o "$home/bin/orbits" "$programs/orbits.cc" -pthread
	install_needed_libraries "$home/bin/orbits"

	musl=$(target_tools armhf-musl)
	"${musl}gcc" -O2 -s "-I$source_dir" -o "$home/bin/deep" "$source_dir/testsuite/workloads/deep.c"
	cp "$(cached armhf-musl-toolchain)/root/lib/arm-linux-musleabihf/libc.so" "$root/lib/ld-musl-armhf.so.1"

	cat >"$home/words.lua" <<-'END'
		local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
		local words = {}
		for i = 1, 9000 do
			words[i] = string.format('%x %5.2f', i * 2654435761 % 65521, math.sin(i)):gsub('%d', string.upper)
		end
		table.sort(words, function(a, b) return a > b end)
		print(#table.concat(words), pcall(fib, 24))
	END
	cat >"$home/query.sql" <<-'END'
		create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 30000)
			select i, printf('%x', i * 2654435761 % 65521) as word from n;
		create index by_word on t(word);
		select count(*), count(distinct word) from t;
	END
}

guest_record() { # PROGRAM ARGUMENT...
	program=$1
	shift
	LD_LIBRARY_PATH=/opt/stacks/lib operf -g -d "$program" "/opt/stacks/bin/$program" "$@" >/dev/null
}

guest() {
	guest_record lua5.4 /opt/stacks/words.lua
	guest_record zstd -6 </opt/stacks/lib/libsqlite3.so.0
	guest_record sqlite3 </opt/stacks/query.sql
	guest_record orbits 1000
	guest_record deep 1200 recursion alloca library signal
}

host() {
	local truth=$source_dir/testsuite/field/truth program all whole
	for program in lua5.4 zstd sqlite3 orbits deep; do
		session=$program report -c >/dev/null
		expect_no_match warnings '([5-9]|[0-9]{2})\.[0-9]% of stacks end early'
		opexport "--session-dir=$PWD/$program" "--root=$root" --format=pprof -o "$program.pb.gz"
		/usr/bin/python3 -B "$truth/stacks.py" "$program.pb.gz" >"$program.stacks"
		/usr/bin/python3 -B "$truth/whole.py" "$program.stacks" "$root" >share
		read -r all whole <share
		note "$program $((whole / 10)).$((whole % 10))% of $all"
		expect_at_least "$all" 400 "the number of samples in $program"
		expect_at_least "$whole" 950 "the share of whole stacks in $program, in thousandths"
	done
}
