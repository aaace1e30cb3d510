# shellcheck shell=bash disable=SC2034,SC2154,SC2016 # doc/testing.md lists a case's variables
# The field suite on 32-bit Arm: Debian's SQLite beside a shell script of short processes, under a
# default daemon and under operf. testsuite/field/truth judges the shares and the names.

boards=(arm)

prepare() {
	local debian home=$root/opt/field
	debian=$(cached "debian-programs@$arch")
	mkdir -p "$home"/parts/{database,shell}/bin
	cp -R "$debian/lib" "$home"
	cp "$debian/bin/sqlite3" "$home/parts/database/bin"
	cp "$debian"/bin/{dash,grep,gzip} "$home/parts/shell/bin"
	for library in libc.so.6 libm.so.6 libgcc_s.so.1 ld-linux-armhf.so.3; do
		[ -e "$root/lib/$library" ] || cp "$("${tools}gcc" "-print-file-name=$library")" "$root/lib"
	done
	gzip -c "$source_dir/doc/opcontrol.1" >"$home/page.gz"

	cat >"$home/query.sql" <<-'END'
		create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 12000)
			select i, printf('%x', i * 2654435761 % 65521) as word from n;
		create index by_word on t(word);
		select count(*), count(distinct word) from t;
	END
	cat >"$home/search" <<-'END'
		turn=0
		while [ $((turn += 1)) -le 20 ]; do gzip -dc /opt/field/page.gz | grep -cP '^\.S[hs] \w+'; done
	END
	cat >"$home/play" <<-'END'
		export LD_LIBRARY_PATH=/opt/field/lib
		part() {
			name=$1
			shift
			busybox time -a -o "$run/accounts" -f "$name 0 %U %S" env "PATH=/opt/field/parts/$name/bin" "$@"
		}
		run=$1
		part database sqlite3 </opt/field/query.sql >"$run/rows" &
		part shell dash /opt/field/search >"$run/counts"
		wait $!
	END
}

guest() {
	mkdir under-daemon under-operf
	opcontrol --start >under-daemon/messages 2>&1
	sh /opt/field/play under-daemon
	opcontrol --shutdown >>under-daemon/messages 2>&1
	operf -d operf sh /opt/field/play under-operf >under-operf/messages 2>&1
}

# judge_run DIRECTORY: against $session.
judge_run() {
	local truth=$source_dir/testsuite/field/truth
	expect_line "$1/rows" '12000|12000'
	expect_equal "$(grep -c '^[1-9]' "$1/counts")" 20 "the number of searches"
	expect_no_match "$1/messages" '[Ww]arning|WARNING'
	report --separate=kernel --json --details '/opt/field/parts/*'
	expect_no_match warnings '[Ww]arning|WARNING'
	expect_equal "$(jq -c '.ledger | [.lost, .folded, .gaps]' report)" '[0,0,0]' "lost, folded and gaps"
	expect_exit 0 /usr/bin/python3 -B "$truth/shares.py" report /opt/field "$1"
	note "$(<out)"
	expect_exit 0 /usr/bin/python3 -B "$truth/names.py" report /opt/field "$root"
	expect_match out '^[1-9][0-9]{2,} samples with a name'
}

host() {
	judge_run under-daemon
	session=operf judge_run under-operf
}
