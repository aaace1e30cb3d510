# shellcheck shell=bash
# Things that are slow to make and rarely change, kept where every checkout finds them.
#
# A recipe is recipes/NAME.sh. It may take one argument, $variant, written NAME@VARIANT, and defines:
#   needs=(...)    recipes to make first; build finds each with `cached`
#   inputs=(...)   files that it reads, relative to testsuite/boards
#   build()        fills the directory $out; it starts in an empty scratch directory
# The result is keyed by all three. Comments and layout do not count, since bash drops them.
#
# The caller sets $boards_dir, and $run_dir for what lasts only as long as this run.
: "${boards_dir:?}" "${run_dir:?}"

cache_dir=${OP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/oprofile}

load_recipe() {
	needs=() inputs=() variant=
	[[ $1 != *@* ]] || variant=${1#*@}
	# shellcheck source=/dev/null
	. "$boards_dir/recipes/${1%@*}.sh"
}

# recipe_path RECIPE: where its result is, or will be.
recipe_path() (
	load_recipe "$1"
	key=$({
		declare -f build
		for input in "${inputs[@]}"; do cat "$boards_dir/$input"; done
		for need in "${needs[@]}"; do basename "$(recipe_path "$need")"; done
	} | sha256sum)
	echo "$cache_dir/${1%@*}${variant:+-$variant}-${key:0:12}"
)

# cached RECIPE: prints the directory of its result, making it first if need be.
# Results are made in place, because toolchains remember their paths. The lock keeps other runs waiting,
# and the mark is written last, so what an interrupted run left is thrown away.
cached() (
	out=$(recipe_path "$1")
	if [ ! -e "$out/.complete" ]; then
		load_recipe "$1"
		for need in "${needs[@]}"; do cached "$need" >/dev/null || exit; done
		mkdir -p "$cache_dir"
		exec 9>"$out.lock"
		flock 9
		[ -e "$out/.complete" ] || follow_recipe "$1" "$out" >&2 || exit
	fi
	echo "$out"
)

follow_recipe() {
	local out=$2 started=$SECONDS
	echo "making $1"
	rm -rf "$out" "$out.scratch"
	mkdir -p "$out" "$out.scratch"
	# A shell of its own, because `set -e` does nothing below a caller that tests our status.
	if ! boards_dir=$boards_dir run_dir=$run_dir out=$out bash -euo pipefail -c '
		shopt -s inherit_errexit
		. "$boards_dir/lib/cache.sh"; . "$boards_dir/lib/debian.sh"; . "$boards_dir/lib/targets.sh"
		unset MAKEFLAGS CC CFLAGS CPPFLAGS LDFLAGS
		load_recipe "$1"; cd "$out.scratch"; build' - "$1" >"$out.log" 2>&1 </dev/null; then
		tail -n 20 "$out.log"
		echo "cannot make $1; the whole log is $out.log"
		return 1
	fi
	rm -rf "$out.scratch" "$out.log"
	touch "$out/.complete"
	echo "made $1 in $((SECONDS - started)) s"
}
