# shellcheck shell=sh

# describe SESSION_DIRECTORY [SPECIFICATION]: what must never change about a session: its machine and
# event, its counts and its stacks. No file of this machine is used.
describe() {
	opreport --session-dir="$1" --root="$1" --merge=all -l ${2:+"$2"} >report.txt &&
		opexport --session-dir="$1" --root="$1" --format=folded -o - ${2:+"$2"} >stacks.txt || return
	grep -E '^(CPU:|Counted|Profiling)' report.txt
	awk '$1 ~ /^[0-9]+$/ { $2 = ""; print }' report.txt | sort -k 1,1nr -k 2
	sort stacks.txt
}

# describe_addresses SESSION_DIRECTORY: the samples at each address, and the branches.
describe_addresses() {
	opreport --session-dir="$1" --root="$1" --merge=all -l --details &&
		opreport --session-dir="$1" --root="$1" --merge=all --branches
}

# describe_marked SESSION_DIRECTORY: the stacks of the half second before each of two marks.
describe_marked() {
	for mark in run1 run2; do
		opexport --session-dir="$1" --root="$1" --format=folded -o - \
			--since="mark:$mark-0.5s" --until="mark:$mark" >stacks.txt || return
		sort stacks.txt | sed "s/^/$mark /"
	done
}
