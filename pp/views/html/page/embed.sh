#!/bin/sh
# Usage: embed.sh PAGE_DIR
# Prints page.html as C, with the style sheets and scripts that it names put in their places.
set -eu
LC_ALL=C
export LC_ALL
cd "$1"

printf '#include "pp/views/html/html.h"\n\nconst char *const op_html_lines[] = {\n'
# shellcheck disable=SC2016 # an awk program
"${AWK:-awk}" -F '"' '
	function emit(text) { gsub(/["\\?]/, "\\\\&", text); printf "\t\"%s\",\n", text }
	function inline(tag, file,    line, status) {
		emit("<" tag ">")
		while ((status = (getline line <file)) > 0)
			emit(line)
		if (status < 0) {
			print "embed.sh: cannot read " file | "cat >&2"
			exit 1
		}
		emit("</" tag ">")
	}
	/^<link rel="stylesheet" href=/ { inline("style", $4); next }
	/^<script src=/ { inline("script", $2); next }
	{ emit($0) }' page.html
printf '\tNULL,\n};\n'
