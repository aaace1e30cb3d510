# shellcheck shell=bash
# What the benchmark's scripts share. doc/optimising.md describes the method.

set -eu -o pipefail

fdo=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${OP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/oprofile}/fdo
: "${OP_BUILD:=$fdo/../../../build/default}"
: "${LLVM:=/usr/lib/llvm-19/bin}"
: "${GCC:=gcc-12}"
: "${TRAIN_SECONDS:=3}"
: "${SAMPLE_NS:=100000}"
export OP_BUILD LLVM GCC TRAIN_SECONDS SAMPLE_NS

die() {
	echo "$0: $*" >&2
	exit 1
}

digest() {
	sha256sum | cut -c1-12
}

# once PATH COMMAND...: unless PATH exists, runs COMMAND with one more argument, a path to make,
# and moves that into place. Two benchmarks at once share the work.
once() {
	local path=$1
	shift
	[ ! -e "$path" ] || return 0
	mkdir -p "${path%/*}"
	(
		flock 9
		[ ! -e "$path" ] || exit 0
		rm -rf "$path.part"
		"$@" "$path.part" >"$path.log" 2>&1 9>&- &
		wait $! || die "$1 failed: see $path.log"
		mv "$path.part" "$path"
	) 9>"$path.lock"
}

# The source lists are apt's own, with deb-src for deb.
list_sources() {
	local release
	release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	mkdir -p "$1/lists/partial"
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
		'Origin: Debian' "Release: $release" | sort -u >"$1/sources.list"
	apt_with "$1" update
}

apt_with() {
	apt-get -q -o "Dir::Etc::SourceList=$1/sources.list" -o Dir::Etc::SourceParts=/dev/null \
		-o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1" "${@:2}"
}

# unpack_source PACKAGE DIRECTORY
unpack_source() {
	once "$cache/apt" list_sources
	mkdir "$2.download"
	(cd "$2.download" && apt_with "$cache/apt" source --download-only "$1")
	dpkg-source --no-copy -x "$2.download"/*.dsc "$2"
	rm -r "$2.download"
}

# unpack_binary PACKAGE DIRECTORY
unpack_binary() {
	mkdir -p "$2"
	(cd "$2" && apt-get -q download "$1" && dpkg-deb -x "$1"_*.deb . && rm "$1"_*.deb)
}

names_in() {
	(cd "$fdo/$1" && echo *)
}

in_new_directory() {
	mkdir "${!#}"
	"$@"
}

# With a consumer loaded. What it counted stays in a directory beside the binary.
build_instrumented() {
	mkdir -p "$1.work"
	instrument "$1.work" "$1"
}

# find_recording NUMBER: with a source loaded, sets $recording, and makes that if it is not there.
# shellcheck disable=SC2154 # the caller sets $home, and the source $recorder
find_recording() {
	recording=$home/$recorder-$(digest <<<"$TRAIN_SECONDS $SAMPLE_NS ${RECORD_OPTIONS-} ${TAKE-}")
	(($1 == 1)) || recording+=-$1
	once "$recording" in_new_directory record
}

# The last line of a file in programs/, which defines:
#   fetch DIRECTORY              makes what later is $src
#   compile OUTPUT COMPILER...   builds the program
#   train COMMAND...             runs the program on one input; COMMAND ends with the binary
#   measure COMMAND...           the same on another input, printing what shows that it worked
program_main() {
	src=$cache/${0##*/}/src
	once "$src" fetch
	case ${1-} in
	fetch) ;;
	compile | train | measure) "$@" ;;
	train-for) train_for "${@:2}" ;;
	*) die "use fetch, compile OUTPUT COMPILER..., train, train-for SECONDS or measure COMMAND..." ;;
	esac
}

# Repeats the training until it has used this much CPU time, so that load does not thin it out.
train_for() {
	local stat ticks=$(($1 * $(getconf CLK_TCK)))
	shift
	while read -ra stat <"/proc/$$/stat" && ((stat[15] + stat[16] < ticks)); do
		train "$@" >/dev/null
	done
}
