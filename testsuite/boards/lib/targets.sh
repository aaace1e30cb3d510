# shellcheck shell=bash
# What we cross-build for. A target is an architecture, by Debian's name, and a C library.

# shellcheck disable=SC2034 # read by the scripts that source this one
all_targets=(arm64 armhf armhf-musl s390x sh4)

target_triplet() {
	case $1 in
	arm64) echo aarch64-linux-gnu ;;
	armhf) echo arm-linux-gnueabihf ;;
	armhf-musl) echo arm-linux-musleabihf ;;
	s390x) echo s390x-linux-gnu ;;
	sh4) echo sh4-linux-gnu ;;
	*)
		echo "no target is called $1; there are: ${all_targets[*]}" >&2
		return 1
		;;
	esac
}

# target_tools TARGET: what to put before gcc, g++, strip and the rest.
target_tools() {
	local toolchain
	case $1 in
	sh4 | armhf-musl)
		toolchain=$(cached "$1-toolchain") || return
		echo "$toolchain/bin/$(target_triplet "$1")-"
		;;
	*) echo "$(target_triplet "$1")-" ;;
	esac
}

# target_libraries TARGET: a directory whose include/ and lib/ hold the static libraries that the board side needs.
target_libraries() {
	case $1 in
	sh4 | armhf-musl) cached "source-libraries@$1" ;;
	*) cached "debian-libraries@$1" ;;
	esac
}
