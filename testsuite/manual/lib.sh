# shellcheck shell=sh
# Reading the manual.

# The programs that were built.
programs() {
	for page in "$OP_SOURCE"/doc/*.1; do
		[ ! -x "$OP_BUILD/$(basename "$page" .1)" ] || basename "$page" .1
	done
}

# options_of PROGRAM: each short and long option in its --help.
options_of() {
	"$1" --help 2>&1 | sed -nE 's/^  (-.), (--[a-z0-9-]+).*/\1\n\2/p; s/^      (--[a-z0-9-]+).*/\1/p'
}

# examples_in FILE [HEADING]: a manual page's EXAMPLES, or the code in a guide or in one of its
# sections, with continued lines joined.
examples_in() {
	case $1 in
	*.[1-8])
		awk '/^\.Sh/ { inside = $2 == "EXAMPLES" } !inside { next }
			/^\.Ed/ { literal = 0 } literal || sub(/^\.Dl /, ""); /^\.Bd/ { literal = 1 }' "$OP_SOURCE/$1" |
			sed 's/\\&//g; s/\\e/\\/g'
		;;
	*)
		awk -v wanted="${2:-}" '/^```/ { fenced = !fenced; shell = $0 == "```sh"; next }
			!fenced && /^#+ / { sub(/^#+ /, ""); heading = $0; next }
			wanted != "" && heading != wanted { next }
			fenced ? shell : sub(/^    +/, "")' "$OP_SOURCE/$1"
		;;
	esac | sed -e :a -e '/\\$/ { N; s/\\\n//; ba; }'
}

# The files of the manual, relative to the source.
all_pages() {
	(cd "$OP_SOURCE" && ls README doc/*.md doc/*.[1-8])
}
