#!/bin/sh
# Usage: embed.sh EVENTS_DIR
# Prints the event tables as C. Needs only sh and awk, so it also serves a cross build.
set -eu
LC_ALL=C
export LC_ALL
cd "$1"

printf '#include "libop/events/table_text.h"\n\n'
printf 'const struct op_builtin_table op_builtin_tables[] = {\n'
for table in * */* */*/*; do
	# A table's name has no dot, which leaves out Local.am and editors' backups.
	case $table in *.* | *~ | *'#'*) continue ;; esac
	[ -f "$table" ] || continue
	printf '\t{ "%s", ""\n' "$table"
	# Comments become blank lines, so that messages keep their line numbers.
	# shellcheck disable=SC2016 # an awk program
	"${AWK:-awk}" '{
		sub(/^#.*/, ""); gsub(/[ \t\r]+/, " "); gsub(/["\\]/, "\\\\&")
		printf "\t\t\"%s\\n\"\n", $0
	}' "$table"
	printf '\t},\n'
done
printf '\t{ NULL, NULL },\n};\n'
