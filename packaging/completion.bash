# shellcheck shell=bash
# Completion for all of OProfile's programs. Options come from --help and events from ophelp, so
# they are always those of the installed version and of this machine.

# _oprofile_offer PREFIX: adds the lines of standard input that begin with it. They are never
# expanded, since a session may have come from anywhere.
_oprofile_offer() {
	local candidate
	while IFS= read -r candidate; do
		[[ $candidate != "$1"* ]] || COMPREPLY+=("$candidate")
	done
}

# Prints "SHORT LONG VALUE" for each option, with - for no short form. LONG ends in = if it needs
# a value.
_oprofile_options() {
	"$1" --help 2>&1 | sed -nE '
		s/^      --/  -, --/
		s/^  (-.?), (--[a-z0-9-]+)\[=([^] ]+)\].*/\1 \2 \3/p
		s/^  (-.?), (--[a-z0-9-]+)[= ]([^ ]+).*/\1 \2= \3/p
		s/^  (-.?), (--[a-z0-9-]+).*/\1 \2/p'
}

_oprofile_sessions() {
	local session dir=/var/lib/oprofile
	[[ ! -d oprofile_data ]] || dir=oprofile_data
	[[ ! $COMP_LINE =~ --session-dir[=\ ]([^\ ]+) ]] || dir=${BASH_REMATCH[1]/#\~/$HOME}
	for session in "$dir"/samples/*/; do
		session=${session%/}
		[[ ! -d $session ]] || printf '%q\n' "${session##*/}"
	done
}

_oprofile_events() {
	ophelp 2>/dev/null | sed -nE 's/^([A-Za-z0-9_.-]+): \(counter.*/\1/p'
}

# _oprofile_values PROGRAM OPTION VALUE: what the option accepts, if that is a known set.
_oprofile_values() {
	case ${1##*/}$2 in
	*--event | *--events) _oprofile_events ;;
	*--cpu-type) ophelp --list-cpu-types 2>/dev/null | awk '{ print $1 }' ;;
	opreport--separate) printf '%s\n' none lib kernel ;;
	*--separate) printf '%s\n' none lib kernel thread cpu all ;;
	opreport--by) printf '%s\n' command thread cgroup mode pid tid cpu image symbol ;;
	opexport--by) printf '%s\n' command thread cgroup mode pid tid cpu ;;
	*--merge) printf '%s\n' cpu tid tgid lib unitmask all ;;
	*--sort) printf '%s\n' sample total symbol image app-name debug vma ;;
	*--demangle) printf '%s\n' none normal smart ;;
	*--estimate) printf '%s\n' flow block maximum sum ;;
	*--format) "$1" --help | grep -oE -m 1 '[a-z-]+(\|[a-z-]+)+' | tr '|' '\n' ;;
	*) [[ $3 != *\|* ]] || tr '|' '\n' <<<"$3" ;;
	esac
}

# _oprofile_list TEXT: offers standard input's lines for the last item of a list with commas.
_oprofile_list() {
	local last=${1##*,}
	_oprofile_offer "$last"
	COMPREPLY=("${COMPREPLY[@]/#/"${1%"$last"}"}")
}

_oprofile_argument() { # PROGRAM WORD
	case ${1##*/} in
	operf | ocount) [[ $2 == */* ]] || _oprofile_offer "$2" < <(compgen -c -- "$2") ;;
	ophelp) _oprofile_offer "$2" < <(_oprofile_events) ;;
	opreport | opannotate | opexport | oparchive | opgprof)
		case $2 in
		session:* | session-exclude:*) _oprofile_list "${2#*:}" < <(_oprofile_sessions) ;;
		mode:*) _oprofile_list "${2#*:}" < <(printf '%s\n' user kernel irq softirq idle) ;;
		event:*) _oprofile_list "${2#*:}" < <(_oprofile_events) ;;
		esac
		;;
	esac
}

# Whether the words, which follow operf or ocount, already name the command to run.
_oprofile_has_command() { # OPTIONS WORD...
	local options=$1
	shift
	while (($#)); do
		[[ $1 == -* ]] || return 0
		! grep -qE -e "^${1//[^A-Za-z-]/_} [^ ]+= | ${1//[^a-z-]/_}= " <<<"$options" || shift
		shift
	done
	return 1
}

# An empty answer leaves bash to complete a file's name.
_oprofile() {
	local program=${1/#\~/$HOME} line=${COMP_LINE:0:COMP_POINT} words options short long value
	COMPREPLY=()
	# Not COMP_WORDS, which is also split at = and :.
	read -ra words <<<"$line"
	[[ $line != *[[:space:]] ]] || words+=('')
	local word=${words[-1]} previous=${words[-2]}
	options=$(_oprofile_options "$program")

	case ${program##*/} in
	operf | ocount) ! _oprofile_has_command "$options" "${words[@]:1:${#words[@]}-2}" || return 0 ;;
	esac
	while read -r short long value; do
		if [[ $word == "${long%=}="* ]]; then
			word=${word#*=}
		elif [[ $long != *= || ($previous != "$short" && $previous != "${long%=}") ]]; then
			continue
		fi
		_oprofile_list "$word" < <(_oprofile_values "$program" "${long%=}" "$value")
		return 0
	done <<<"$options"

	if [[ $word == -* || ${program##*/} == @(opcontrol|oprofiled) ]]; then
		_oprofile_offer "$word" < <(cut -d ' ' -f 2 <<<"$options")
		[[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace
	else
		_oprofile_argument "$program" "$word"
	fi
}

complete -o default -F _oprofile opannotate oparchive opcontrol ocount operf opexport opgprof \
	op-check-perfevents ophelp opimport opreport oprofiled
