# shellcheck shell=bash disable=SC2154 # set by enter_case
# What a case's prepare() and host() can use, beside the scenario tests' assertions.

# shellcheck source=/dev/null
. "$source_dir/testsuite/scenario/lib/expect.sh"

# install_program FILE...: puts each in the guest's /opt, and the toolchain's libraries that it needs in /lib.
install_program() {
	cp "$@" "$root/opt"
	install_needed_libraries "$@"
}

install_needed_libraries() {
	local name path
	for name in $(readelf -dl "$@" | sed -nE 's/.*(Shared library: \[|interpreter: .*\/)(.*)\]$/\2/p'); do
		path=$("${tools}g++" "-print-file-name=$name" 2>/dev/null || "${tools}gcc" "-print-file-name=$name")
		if [ "$path" != "$name" ] && [ ! -e "$root/lib/$name" ]; then
			cp "$path" "$root/lib/$name"
			install_needed_libraries "$path"
		fi
	done
}

# install_workload: /opt/workload and /opt/liblight.so, which programs/workload.c describes.
install_workload() {
	[ ! -e "$root/opt/workload" ] || return 0
	"${tools}gcc" -O2 -g -I"$source_dir" -fPIC -shared -o liblight.so "$programs/light.c"
	"${tools}gcc" -O2 -g -I"$source_dir" -o workload "$programs/workload.c" -L. -llight -Wl,-rpath,/opt
	install_program workload liblight.so
}

install_modules() {
	local module
	for module in "$@"; do
		cp "$kernel_dir/modules/$module.ko" "$root/lib/modules"
	done
}

# note TEXT: shown beside the result.
note() {
	echo "$*" >>"$note_file"
}

fail() {
	echo "$*" >&2
	exit 1
}

skip() {
	note "$*"
	exit 77
}

# report ARGUMENT...: opreport on $session (default: the one that the case left), into the files "report" and
# "warnings". Binaries come from the guest's root file system.
report() {
	local status=0
	echo "opreport $*"
	opreport "--session-dir=$PWD/${session:-session}" "--root=$root" "$@" >report 2>warnings || status=$?
	sed -n 1,16p report
	cat warnings
	return "$status"
}

# samples NAME [COLUMN]: the sum over the report's rows that end in NAME, an extended regular expression.
samples() {
	NAME=$1 awk -v column="${2:-1}" '
		$1 ~ /^[0-9]+$/ && $0 ~ " (" ENVIRON["NAME"] ")$" { sum += $(2 * column - 1) }
		END { printf "%d\n", sum }' report
}

# expect_status NAME STATUS: of the guest's `attempt NAME`.
expect_status() {
	[ "$(<"$1.status")" = "$2" ] || fail "$(<"$1")"$'\n'"$1 ended with status $(<"$1.status"), not $2"
}

# expect_three_to_one [COLUMN]: in a report by symbol of `workload split`, within 5 points.
expect_three_to_one() {
	local heavy light share
	heavy=$(samples heavy "${1:-1}") light=$(samples light "${1:-1}")
	expect_at_least $((heavy + light)) 400 "the number of samples in the workload"
	share=$((1000 * heavy / (heavy + light)))
	note "$((share / 10)).$((share % 10))% of $((heavy + light))"
	expect_between "$share" 700 800 "heavy's share in thousandths"
}
