AC_PREREQ([2.69])
AC_INIT([oprofile], [2.0.0])
AC_CONFIG_SRCDIR([libop/base/error.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_CANONICAL_HOST

AC_ARG_WITH([sysroot],
  [AS_HELP_STRING([--with-sysroot=DIR], [take the board's headers and libraries from DIR])],
  [AS_IF([test "$withval" != no], [
     op_sysroot=`CDPATH= cd "$withval" 2>/dev/null && pwd` ||
       AC_MSG_ERROR([--with-sysroot needs a directory, and "$withval" is not one])
     CPPFLAGS="--sysroot=$op_sysroot $CPPFLAGS"
     LDFLAGS="--sysroot=$op_sysroot $LDFLAGS"])])

dnl Left to itself, Autoconf falls back on this machine's compiler, and builds the wrong programs.
AS_IF([test "$host_cpu" != "$build_cpu" && test -z "$CC"], [
  AC_CHECK_PROGS([CC], [$host_alias-gcc $host_alias-cc $host_alias-clang])
  AS_IF([test -z "$CC"],
    [AC_MSG_ERROR([$host_alias-gcc is not on PATH: install it, or name the cross compiler in CC])])])
AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_AWK

dnl pkg-config must describe the machine that we build for. Unless the user has said where the .pc
dnl files are, it reads those in the sysroot, and in a cross build never those of this machine.
AS_IF([test -n "$PKG_CONFIG_LIBDIR"], [],
  [test -n "$op_sysroot"], [
    op_multiarch=`$CC -print-multiarch 2>/dev/null`
    for op_dir in usr/local/lib usr/lib/$op_multiarch usr/lib64 usr/lib usr/share lib; do
      PKG_CONFIG_LIBDIR=${PKG_CONFIG_LIBDIR:+$PKG_CONFIG_LIBDIR:}$op_sysroot/$op_dir/pkgconfig
    done
    export PKG_CONFIG_LIBDIR PKG_CONFIG_SYSROOT_DIR="$op_sysroot"],
  [test "$host_cpu" != "$build_cpu" || test "$cross_compiling" = yes], [
    AC_PATH_PROG([PKG_CONFIG], [$host_alias-pkg-config])
    AS_IF([test -z "$PKG_CONFIG"], [export PKG_CONFIG_LIBDIR=/nonexistent])])
dnl That makes a pkg-config with no prefix safe, so take it before Autoconf can warn of it.
AC_PATH_PROGS([PKG_CONFIG], [${host_alias:+$host_alias-pkg-config} pkg-config pkgconf])
m4_pattern_forbid([^PKG_PROG_], [pkg.m4 is missing: install pkgconf, and run autoreconf again])
PKG_PROG_PKG_CONFIG
AS_CASE([" $CC $CFLAGS $LDFLAGS "],
  [*" -static "* | *" --static "* | *" -static-pie "*], [PKG_CONFIG=${PKG_CONFIG:+$PKG_CONFIG --static}])

dnl OP_LIBRARY(VARIABLE, pkg-config modules, header, function, plain link flags, [more link flags])
dnl Sets op_found and VARIABLE_LIBS, and adds to LIBRARY_CFLAGS. The plain flags serve a library that
dnl ships no .pc file, and a sysroot that lacks the .pc file or a library that it names.
AC_DEFUN([OP_LIBRARY], [
  m4_ifval([$2], [PKG_CHECK_MODULES([$1], [$2], [m4_ifval([$6], [$1_LIBS="$6 $$1_LIBS"])], [:])])
  op_found=no
  AS_IF([test -n "$$1_LIBS"], [OP_TRY_LINK([$3], [$4], [$$1_LIBS], [$$1_CFLAGS])])
  AS_IF([test "$op_found" = no], [
    $1_CFLAGS= $1_LIBS="$5"
    OP_TRY_LINK([$3], [$4], [$5])])
  AS_IF([test "$op_found" = yes], [LIBRARY_CFLAGS=`echo $LIBRARY_CFLAGS $$1_CFLAGS`], [$1_LIBS=])
  AC_SUBST([$1_LIBS])])
AC_SUBST([LIBRARY_CFLAGS])

dnl OP_REQUIRE(Debian package, the arguments of OP_LIBRARY): stops if it is missing.
AC_DEFUN([OP_REQUIRE], [
  OP_LIBRARY(m4_shift($@))
  AS_IF([test "$op_found" = no],
    [AC_MSG_ERROR([$4 or its library is missing: install $1, or add it to the sysroot])])])

dnl OP_OPTIONAL(name, what it gives, the arguments of OP_LIBRARY)
dnl Adds --without-name, and sets HAVE_VARIABLE for C and for Automake.
AC_DEFUN([OP_OPTIONAL], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [leave out $2])], [], [with_$1=auto])
  AS_IF([test "$with_$1" != no], [OP_LIBRARY(m4_shift2($@))], [op_found=no $3_LIBS=])
  AS_IF([test "$op_found" = yes], [AC_DEFINE([HAVE_$3], [1], [Built with $1.])],
    [test "$with_$1" = yes], [AC_MSG_ERROR([--with-$1 was given, but $5 or its library is missing])])
  AM_CONDITIONAL([HAVE_$3], [test "$op_found" = yes])
  OP_SUMMARISE([$2 ($1)], [$op_found])])

dnl OP_TRY_LINK(header, function, link flags, [compiler flags]): sets op_found.
AC_DEFUN([OP_TRY_LINK], [
  AC_MSG_CHECKING([for $2 in $3])
  op_saved_libs=$LIBS op_saved_cppflags=$CPPFLAGS
  LIBS="$3 $LIBS" CPPFLAGS="$CPPFLAGS $4"
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <$1>]], [[void *volatile f = (void *)$2; return !f;]])],
    [op_found=yes], [op_found=no])
  LIBS=$op_saved_libs CPPFLAGS=$op_saved_cppflags
  AC_MSG_RESULT([$op_found])])

AC_DEFUN([OP_SUMMARISE], [op_summary="$op_summary
$(printf '  %-58s %s' "$1" "$2")"])

AC_ARG_ENABLE([host-tools],
  [AS_HELP_STRING([--disable-host-tools],
    [build only what a board needs; the default when cross-compiling with no libbfd])],
  [], [enable_host_tools=yes
       AS_IF([test "$cross_compiling" = yes || test "$host_cpu" != "$build_cpu"],
         [OP_TRY_LINK([bfd.h], [bfd_init], [-lbfd])
          enable_host_tools=$op_found])])
AM_CONDITIONAL([HOST_TOOLS], [test "$enable_host_tools" = yes])
OP_SUMMARISE([report tools], [$enable_host_tools])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
WARNINGS="$WARNINGS -Wold-style-definition -Wwrite-strings -Wformat=2 -Wundef -Wvla"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

dnl What a board needs.
AC_SEARCH_LIBS([pthread_create], [pthread])
OP_REQUIRE([libpopt-dev], [POPT], [popt], [popt.h], [poptGetContext], [-lpopt])
OP_REQUIRE([libelf-dev], [ELF], [libelf zlib], [libelf.h], [elf_compress], [-lelf -lz])
dnl xxHash is compiled in from its header, so there is nothing to link.
AC_CHECK_HEADER([xxhash.h], [],
  [AC_MSG_ERROR([xxhash.h is missing: install libxxhash-dev, or copy it to the sysroot])])
OP_OPTIONAL([libpfm], [events of CPUs without a table],
  [PFM], [], [perfmon/pfmlib.h], [pfm_initialize], [-lpfm])
dnl A shared libpfm4 is loaded only when an event needs it, by the name that a link records.
AS_IF([test -n "$PFM_LIBS"], [
  op_saved_libs=$LIBS
  LIBS="$PFM_LIBS $LIBS"
  AC_LINK_IFELSE([AC_LANG_CALL([], [pfm_initialize])],
    [op_soname=`LC_ALL=C tr -c 'a-z0-9.' '\n' <conftest$EXEEXT | sed -n '/^libpfm\.so\.[[0-9]]*$/{p;q;}'`])
  LIBS=$op_saved_libs
  AS_IF([test -n "$op_soname"],
    [AC_DEFINE_UNQUOTED([OP_PFM_SONAME], ["$op_soname"], [The shared libpfm4, for dlopen().])
     PFM_LIBS=-ldl])])
OP_OPTIONAL([libdw], [source lines and unwind tables],
  [DW], [libdw], [elfutils/libdw.h], [dwarf_begin_elf], [-ldw $ELF_LIBS])

dnl Running ahead, in a program of its own.
AS_CASE([$host_cpu], [x86_64|aarch64|arm|armv*l], [op_can_run_ahead=1], [op_can_run_ahead=0])
AC_DEFINE_UNQUOTED([OP_CAN_RUN_AHEAD], [$op_can_run_ahead], [Whether Unicorn knows this CPU.])
OP_OPTIONAL([unicorn], [branch records by emulation],
  [UNICORN], [unicorn], [unicorn/unicorn.h], [uc_ctl], [-lunicorn])
OP_OPTIONAL([capstone], [branch records by emulation],
  [CAPSTONE], [capstone], [capstone/capstone.h], [cs_open], [-lcapstone])
AC_SEARCH_LIBS([timer_create], [rt])
AM_CONDITIONAL([RUN_AHEAD],
  [test "$op_can_run_ahead" = 1 && test -n "$UNICORN_LIBS" && test -n "$CAPSTONE_LIBS"])
AM_CONDITIONAL([HOST_ARM], [case $host_cpu in aarch64|arm*) true ;; *) false ;; esac])
AM_CONDITIONAL([HOST_X86_64], [test "$host_cpu" = x86_64])

dnl What only the build host needs.
AS_IF([test "$enable_host_tools" = yes], [
  AS_IF([test -z "$DW_LIBS"],
    [AC_MSG_ERROR([the report tools need libdw: install libdw-dev, or use --disable-host-tools])])
  op_bfd_libs="-lopcodes-multiarch -lbfd-multiarch"
  OP_TRY_LINK([bfd.h], [bfd_init], [$op_bfd_libs])
  OP_SUMMARISE([disassembly of other architectures (multiarch libbfd)], [$op_found])
  AS_IF([test "$op_found" = no], [op_bfd_libs="-lopcodes -lbfd"])
  OP_REQUIRE([binutils-dev and binutils-multiarch-dev], [BFD], [], [bfd.h], [bfd_init], [$op_bfd_libs])
  OP_REQUIRE([liblzma-dev], [LZMA], [liblzma], [lzma.h], [lzma_code], [-llzma])
  OP_REQUIRE([libzstd-dev], [ZSTD], [libzstd], [zstd.h], [ZSTD_decompressStream], [-lzstd])
  OP_REQUIRE([libc6-dev], [DL], [], [dlfcn.h], [dlopen], [-ldl])
  dnl init_disassemble_info() gained an argument in binutils 2.39.
  AC_CHECK_TYPE([fprintf_styled_ftype],
    [AC_DEFINE([HAVE_STYLED_DISASSEMBLY], [1], [libopcodes prints with styles.])], [],
    [[#include <dis-asm.h>]])
])

dnl LLVM's demangler is a small static library with a C++ interface and no .pc file.
AC_ARG_WITH([llvm], [AS_HELP_STRING([--without-llvm], [leave out long and C++20 names])],
  [], [with_llvm=auto])
AC_ARG_VAR([LLVM_PREFIX], [where LLVM is installed; by default the newest /usr/lib/llvm-N, or /usr])
dnl A board's programs have no C++, so Autoconf need not look for its compiler, or warn of it.
AS_IF([test "$enable_host_tools" != yes], [CXX=${CXX:-$CC}])
AC_PROG_CXX
op_found=no
AS_IF([test "$enable_host_tools" = yes && test "$with_llvm" != no], [
  AC_LANG_PUSH([C++])
  op_saved_libs=$LIBS op_saved_cppflags=$CPPFLAGS
  for op_dir in ${LLVM_PREFIX:-`ls -dr "$op_sysroot"/usr/lib/llvm-?? 2>/dev/null` $op_sysroot/usr}; do
    test -f "$op_dir/include/llvm/Demangle/Demangle.h" || continue
    AC_MSG_CHECKING([for the demangler of LLVM in $op_dir])
    LLVM_CPPFLAGS="-idirafter $op_dir/include" LLVM_LIBS="-L$op_dir/lib -lLLVMDemangle -lstdc++"
    LIBS="$LLVM_LIBS $op_saved_libs" CPPFLAGS="$op_saved_cppflags $LLVM_CPPFLAGS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <llvm/Demangle/Demangle.h>]], [[llvm::demangle("");]])],
      [op_found=yes])
    AC_MSG_RESULT([$op_found])
    test "$op_found" = no || break
  done
  LIBS=$op_saved_libs CPPFLAGS=$op_saved_cppflags
  AC_LANG_POP([C++])])
AS_IF([test "$op_found" = yes], [],
  [test "$with_llvm" = yes], [AC_MSG_ERROR([--with-llvm was given, but libLLVMDemangle.a is missing])],
  [LLVM_CPPFLAGS= LLVM_LIBS=])
AC_SUBST([LLVM_CPPFLAGS])
AC_SUBST([LLVM_LIBS])
AM_CONDITIONAL([HAVE_LLVM], [test "$op_found" = yes])
OP_SUMMARISE([long and C++20 names (llvm)], [$op_found])

AS_IF([test "$enable_host_tools" != yes], [with_opencsd=no])
dnl OpenCSD's .pc file names only its C++ library.
OP_OPTIONAL([opencsd], [decoding CoreSight trace],
  [OPENCSD], [libopencsd], [opencsd/c_api/opencsd_c_api.h], [ocsd_dt_get_decode_stats],
  [-lopencsd_c_api -lopencsd], [-lopencsd_c_api])
OP_OPTIONAL([check], [unit tests], [CHECK], [check], [check.h], [srunner_run_all], [-lcheck -lm -lrt])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AS_IF([test "$silent" != yes], [AS_ECHO(["
$PACKAGE_STRING for $host:$op_summary"])])
