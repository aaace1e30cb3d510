# shellcheck shell=sh
# Assertions. Each ends the case, saying what it saw. Patterns are extended regular expressions.

show() {
	echo "--- $1:" >&2
	head -n 60 "$1" >&2
}

# expect_exit STATUS COMMAND...: leaves its output in the files `out` and `err`.
expect_exit() {
	wanted_status=$1
	shift
	echo "\$ $*" >&2
	got_status=0
	"$@" >out 2>err || got_status=$?
	[ "$got_status" -ne "$wanted_status" ] || return 0
	show out
	show err
	fail "exit status $got_status, not $wanted_status: $*"
}

expect_match() { # FILE PATTERN
	grep -aEq -e "$2" "$1" || { show "$1"; fail "nothing in $1 matches: $2"; }
}

expect_no_match() { # FILE PATTERN
	[ -f "$1" ] || fail "$1 is missing"
	! grep -aEq -e "$2" "$1" || { show "$1"; fail "$1 matches: $2"; }
}

expect_line() { # FILE TEXT: a whole line, literally
	grep -aFxq -e "$2" "$1" || { show "$1"; fail "$1 lacks the line: $2"; }
}

expect_text() { # FILE <<EOF: the whole file
	diff -u - "$1" >&2 || fail "$1 is not as expected"
}

expect_empty() { # FILE
	expect_text "$1" </dev/null
}

expect_equal() { # GOT WANTED [WHAT]
	[ "$1" = "$2" ] || fail "${3:-the value} is '$1', not '$2'"
}

expect_between() { # GOT LOW HIGH [WHAT]: numbers, which may have fractions
	awk -v got="$1" -v low="$2" -v high="$3" \
		'BEGIN { exit !(got ~ /^-?[0-9.]+(e[-+]?[0-9]+)?$/ && got >= low && got <= high) }' ||
		fail "${4:-the value} is '$1', not between $2 and $3"
}

expect_at_least() { # GOT LOW [WHAT]
	expect_between "$1" "$2" 1e30 "${3:-}"
}

expect_share() { # PART WHOLE PERCENT POINTS [WHAT]: PART is PERCENT of WHOLE, within POINTS
	awk -v part="$1" -v whole="$2" -v percent="$3" -v points="$4" \
		'BEGIN { exit !(whole > 0 && (100 * part / whole - percent) ^ 2 <= points ^ 2) }' ||
		fail "${5:-the share} is '$1' of '$2', not within $4 points of $3%"
}

# samples_of NAME FILE: the sum of the first column of a report's rows that end in the word NAME.
samples_of() {
	name=$1 awk '$NF == ENVIRON["name"] { sum += $1 } END { printf "%.0f\n", sum }' "$2"
}

# wait_until COMMAND...: tries for a minute or more, which only a fault takes.
wait_until() {
	tries_left=3000
	until "$@"; do
		tries_left=$((tries_left - 1))
		[ "$tries_left" -gt 0 ] || fail "never came true: $*"
		sleep 0.02
	done
}
