# overlap.awk TRUTH PROFILE: compares a BOLT profile in branch mode with instrumentation's.
#
# Prints the overlap of the edges inside functions, which is the sum of the lesser of each edge's
# two shares; how many functions are called often, which is at least a thousandth as often as the
# one called most; the share of those whose calls are within twice the truth, once the profile is
# scaled so that its edges add up to the truth's; and the share of the profile's edges that could
# not be compared, since BOLT did not instrument their function.

function number(hex,    i, n) {
	for (i = 1; i <= length(hex); i++)
		n = 16 * n + index("0123456789abcdef", substr(hex, i, 1)) - 1
	return n
}

# To BOLT, a conditional branch and a jump just after it end one block, with no edge between them.
function joins_branches(edge,    gap) {
	gap = number($6) - number($3)
	return !((1, edge) in counts) && ($2, $6) in sources && gap > 0 && gap <= 6
}

FNR == 1 { file++ }
$1 != 1 || $4 != 1 { next }
file == 1 { instrumented[$2]; sources[$2, $3] }
!($2 in instrumented) { if ($2 == $5) unchecked += $8; next }
$5 ~ /@PLT$/ { next }
$6 == "0" { calls[file, $5] += $8; if (file == 1) functions[$5]; next }
$2 == $5 {
	edge = $2 " " $3 " " $6
	if (file == 2 && joins_branches(edge)) next
	counts[file, edge] += $8
	total[file] += $8
	edges[edge]
}
END {
	if (!total[1] || !total[2]) { print "- - - -"; exit }
	for (edge in edges) {
		a = counts[1, edge] / total[1]
		b = counts[2, edge] / total[2]
		overlap += a < b ? a : b
		if (verbose) printf "edge %.5f %.5f %s\n", a, b, edge
	}
	for (name in functions)
		if (calls[1, name] > most) most = calls[1, name]
	for (name in functions) {
		if (calls[1, name] < most / 1000) continue
		ratio = calls[2, name] / calls[1, name] * total[1] / total[2]
		often++
		near += ratio >= 0.5 && ratio <= 2
		if (verbose) printf "function %.2f %d %s\n", ratio, calls[1, name], name
	}
	printf "%.3f %d %.0f%% %.0f%%\n", overlap, often, 100 * near / often,
		100 * unchecked / (unchecked + total[2])
}
