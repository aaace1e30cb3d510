# shellcheck shell=sh
# What the tests of truth share, here and in the guests.

# shellcheck disable=SC2034
all_kinds='integers floats vectors tls atomics strings exceptions'

# build_kinds SOURCE_DIR TOOL_PREFIX OUTPUT [FLAG...]
build_kinds() {
	kinds_top=$1 kinds_tools=$2 kinds_output=$3
	shift 3
	"${kinds_tools}gcc" -O2 -D_GNU_SOURCE -fno-builtin-strcat -fno-builtin-strcpy -I"$kinds_top" "$@" \
		-o "$kinds_output" "$kinds_top"/testsuite/branches/kinds.c \
		"$kinds_top"/testsuite/branches/snapshot.c "$kinds_top"/testsuite/branches/throw.cpp \
		-lstdc++ -lm
}
