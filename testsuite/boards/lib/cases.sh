# shellcheck shell=bash disable=SC2034,SC2154 # the variables pass to and from the cases
# Loading a case and running its halves on the host. doc/testing.md describes a case.

all_cases() {
	basename -s .sh "$cases_dir"/*.sh | xargs
}

# shellcheck disable=SC2317 # these stand in for halves that a case leaves out
load_case() {
	boards=() boots=1 qemu_options=() kernel_options=''
	prepare() { :; }
	guest() { :; }
	between_boots() { :; }
	# shellcheck source=/dev/null
	. "$cases_dir/$1.sh"
}

# guest_for BOARD CASE: the name of the guest that runs it. Fails if the case is not for that board.
guest_for() (
	load_case "$2"
	[[ " ${boards[*]} " == *" $1 "* || ${boards[*]} == all ]] || exit
	if [ "$boots${qemu_options[*]}$kernel_options" = 1 ]; then echo "$1"; else echo "$1+$2"; fi
)

# enter_case GUEST CASE: sets what prepare() and host() can use.
enter_case() {
	board=${1%+*}
	describe_board "$board"
	root=$work_dir/guests/$1/root
	files=$work_dir/guests/$1/files/$2
	programs=$boards_dir/programs
	kernel_dir=$(cached "$(kernel_recipe "$arch")")
	tools=$(target_tools "$arch")
	PATH=$host_tools:$PATH
	mkdir -p "$files"
	load_case "$2"
}

# judge_case GUEST CASE: prints a line for the result, and what a reader needs to understand a failure.
judge_case() {
	local dir=$work_dir/guests/$1 name="${1%+*}: $2" status
	local out=$dir/out/$2 log=$dir/$2.log
	if [ -e "$dir/$2.unprepared" ]; then
		echo "FAIL: $name: prepare() failed"
		quote_tail "$dir/$2.unprepared"
	elif [ ! -e "$out/status" ]; then
		echo "FAIL: $name: the guest did not finish"
		quote_tail "$dir/boot.log" "$dir/console.log"
	elif [ "$(<"$out/status")" != 0 ]; then
		echo "FAIL: $name: guest() ended with status $(<"$out/status")"
		quote_tail "$out/guest.log"
	else
		rm -f "$dir/$2.note"
		(
			set -eE
			trap 'echo "failed: $BASH_COMMAND" >&2' ERR
			note_file=$dir/$2.note
			enter_case "$1" "$2"
			cd "$out"
			host
		) >"$log" 2>&1 </dev/null
		status=$?
		[ ! -e "$dir/$2.note" ] || name+=" ($(paste -sd ';' "$dir/$2.note" | sed 's/;/; /g'))"
		case $status in
		0) echo "PASS: $name" ;;
		77) echo "SKIP: $name" ;;
		*) echo "FAIL: $name" && quote_tail "$out/guest.log" "$log" ;;
		esac
	fi
}

quote_tail() {
	local file
	for file in "$@"; do
		echo "    $file:"
		tail -n 30 "$file" 2>&1 | cut -c 1-200 | sed 's/^/    | /'
	done
}
