# shellcheck shell=sh
# Figures from a session, for scenarios that source this after scenario.sh. Each takes opreport's
# further arguments, and reads $SESSION.

# ledger ITEM: "received", "stored", "lost_ring" and so on.
ledger() {
	item=$1
	shift
	opreport --session-dir="$SESSION" --stats --json "$@" >ledger.json 2>ledger.err ||
		{ show ledger.err; fail "the session does not open"; }
	tr -d ' \t\n' <ledger.json | grep -o "\"$item\":[0-9]*" | head -n 1 | cut -d : -f 2
}

# samples_in FUNCTION: in this case's own binaries, since other tests run the same workloads.
samples_in() {
	symbol=$1
	shift
	opreport --session-dir="$SESSION" --merge=all -l "image:$SCRATCH/*" "$@" \
		>symbols.txt 2>symbols.err ||
		expect_match symbols.err '[Nn]o sample'
	samples_of "$symbol" symbols.txt
}

# daemon_says LABEL: the number on that line of opcontrol --status.
daemon_says() {
	opcontrol --status | sed -n "s/^$1: \([0-9]*\).*/\1/p"
}

# A session as OProfile left it, with the start of its binary format in one sample file.
make_old_session() { # DIRECTORY
	old_file="$1/{root}/bin/ls/{dep}/{root}/bin/ls/CPU_CYCLES.100000.0.all.all.all"
	mkdir -p "${old_file%/*}"
	printf 'DAE\n\022\0\0\0' >"$old_file"
}

# Names and checksums of all that is under a directory.
fingerprint() {
	(cd "$1" && find . -type d -print -o -type f -exec cksum {} + | sort)
}
