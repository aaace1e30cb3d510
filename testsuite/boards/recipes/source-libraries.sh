# shellcheck shell=bash disable=SC2034,SC2154 # lib/cache.sh describes a recipe's variables
# zlib, popt and libelf for the target $variant, for which Debian has none that we can use.

needs=(library-sources "$variant-toolchain")

build() {
	local sources tools configure
	sources=$(cached library-sources)
	tools=$(target_tools "$variant")
	cp -a "$sources"/{zlib,popt,elfutils} .
	export CC=${tools}gcc AR=${tools}ar RANLIB=${tools}ranlib CFLAGS='-O1 -w'
	export CPPFLAGS=-I$out/include LDFLAGS="-static -L$out/lib"
	configure=(./configure "--host=$(target_triplet "$variant")" "--prefix=$out"
		--disable-nls --disable-dependency-tracking)

	(cd zlib && ./configure --static "--prefix=$out" && make install)
	(cd popt && "${configure[@]}" --disable-shared && make -C src install && make install-pkgconfigDATA)

	# Only elfutils' programs use argp, fts and obstack, which musl lacks. The test for thread storage cannot link statically.
	cd elfutils || return
	"${configure[@]}" --disable-{debuginfod,libdebuginfod,demangler} --without-{bzlib,lzma,zstd} \
		ac_cv_search_{argp_parse,fts_close,_obstack_free}='none required' ac_cv_tls=yes
	make -C libelf libelf.a
	cp libelf/libelf.a "$out/lib"
	cp libelf/{libelf,gelf}.h /usr/include/xxhash.h "$out/include"
	cp config/libelf.pc "$out/lib/pkgconfig"
}
