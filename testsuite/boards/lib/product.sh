# shellcheck shell=bash
# The board side of this checkout, cross-built the way doc/boards.md tells users to build it.
: "${source_dir:?}" "${work_dir:?}"

product_dir() {
	echo "$work_dir/targets/$1"
}

# Done before the builds start, or each of them would regenerate these files at the same time.
refresh_configure() {
	(cd "$source_dir" && autoreconf -i) >"$work_dir/autoreconf.log" 2>&1 || {
		cat "$work_dir/autoreconf.log" >&2
		return 1
	}
}

configure_product() {
	local target=$1 tools libraries arguments
	tools=$(target_tools "$target") && libraries=$(target_libraries "$target") || return
	# These warnings are how a wrong width or a function missing from one C library shows itself.
	arguments=("--host=$(target_triplet "$target")" --disable-host-tools
		"CC=$(command -v ccache >/dev/null && echo 'ccache ')${tools}gcc" "AR=${tools}ar" "RANLIB=${tools}ranlib"
		'CFLAGS=-O2 -Werror=format -Werror=overflow -Werror=implicit-function-declaration'
		"CPPFLAGS=-isystem $libraries/include" "LDFLAGS=-static -L$libraries/lib"
		"PKG_CONFIG_LIBDIR=$libraries/lib/pkgconfig")
	if [ ! -e Makefile ] || [ "$(cat arguments 2>/dev/null)" != "${arguments[*]}" ]; then
		find . -mindepth 1 -delete
		"$source_dir/configure" "${arguments[@]}" && echo "${arguments[*]}" >arguments
	fi
}

# build_product TARGET: its programs, stripped, end up in stage/usr/local/bin.
build_product() (
	local dir
	dir=$(product_dir "$1")
	unset MAKEFLAGS
	export CCACHE_BASEDIR=$source_dir CCACHE_DIR=${cache_dir:?}/ccache CCACHE_MAXSIZE=500M
	mkdir -p "$dir" && cd "$dir" && rm -rf stage || exit
	target_libraries "$1" >/dev/null || exit
	if ! {
		configure_product "$1" && make "-j$(nproc)" &&
			make install-exec "DESTDIR=$dir/stage" && "$(target_tools "$1")strip" stage/usr/local/bin/*
	} >"$dir.log" 2>&1; then
		{ grep -E -A 3 'error:|undefined' "$dir.log" || cat "$dir.log"; } | tail -n 20 >&2
		echo "cannot build for $1; the whole log is $dir.log" >&2
		exit 1
	fi
)
