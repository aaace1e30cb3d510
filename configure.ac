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

dnl OP_REQUIRE(VARIABLE, header, function, link flags, Debian package)
dnl Sets VARIABLE_LIBS, or stops and names the package.
AC_DEFUN([OP_REQUIRE], [
  OP_PROBE([$2], [$3], [$4])
  AS_IF([test "$op_found" = no],
    [AC_MSG_ERROR([$2 or its library is missing: install $5, or add it to the sysroot])])
  AC_SUBST([$1_LIBS], ["$4"])])

dnl OP_OPTIONAL(VARIABLE, name, header, function, link flags, what it gives)
dnl Adds --without-name; sets VARIABLE_LIBS, and HAVE_VARIABLE for C and for Automake.
AC_DEFUN([OP_OPTIONAL], [
  AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [leave out $6])], [], [with_$2=auto])
  op_found=no
  AS_IF([test "$with_$2" != no], [OP_PROBE([$3], [$4], [$5])])
  AS_IF([test "$op_found" = yes],
    [$1_LIBS="$5"
     AC_DEFINE([HAVE_$1], [1], [Built with $2.])],
    [test "$with_$2" = yes], [AC_MSG_ERROR([--with-$2 was given, but $3 or its library is missing])])
  AC_SUBST([$1_LIBS])
  AM_CONDITIONAL([HAVE_$1], [test "$op_found" = yes])
  OP_SUMMARISE([$6 ($2)], [$op_found])])

dnl Links by hand rather than through pkg-config, so that a bare sysroot is enough.
AC_DEFUN([OP_PROBE], [
  AC_MSG_CHECKING([for $2 in $3])
  op_saved_libs=$LIBS
  LIBS="$3 $LIBS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <$1>]], [[void *volatile f = (void *)$2; return !f;]])],
    [op_found=yes], [op_found=no])
  LIBS=$op_saved_libs
  AC_MSG_RESULT([$op_found])])

AC_DEFUN([OP_SUMMARISE], [op_summary="$op_summary
$(printf '  %-58s %s' "$1" "$2")"])

AC_ARG_ENABLE([host-tools],
  [AS_HELP_STRING([--disable-host-tools],
    [build only what a board needs; the default when cross-compiling with no libbfd])],
  [], [enable_host_tools=yes
       AS_IF([test "$cross_compiling" = yes || test "$host_cpu" != "$build_cpu"],
         [OP_PROBE([bfd.h], [bfd_init], [-lbfd])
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
OP_REQUIRE([POPT], [popt.h], [poptGetContext], [-lpopt], [libpopt-dev])
dnl A static libelf brings in the compressors that it was built with.
op_elf_libs="-lelf -lz"
OP_PROBE([libelf.h], [elf_compress], [$op_elf_libs])
AS_IF([test "$op_found" = no], [op_elf_libs="$op_elf_libs -lzstd"])
OP_REQUIRE([ELF], [libelf.h], [elf_begin], [$op_elf_libs], [libelf-dev])
AC_CHECK_HEADER([xxhash.h], [],
  [AC_MSG_ERROR([xxhash.h is missing: install libxxhash-dev, or copy it to the sysroot])])
OP_OPTIONAL([PFM], [libpfm], [perfmon/pfmlib.h], [pfm_initialize], [-lpfm],
  [events of CPUs without a table])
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
OP_OPTIONAL([DW], [libdw], [elfutils/libdw.h], [dwarf_begin_elf], [-ldw $op_elf_libs],
  [source lines and unwind tables])

dnl Running ahead, in a program of its own.
AS_CASE([$host_cpu], [x86_64|aarch64|arm|armv*l], [op_can_run_ahead=1], [op_can_run_ahead=0])
AC_DEFINE_UNQUOTED([OP_CAN_RUN_AHEAD], [$op_can_run_ahead], [Whether Unicorn knows this CPU.])
OP_OPTIONAL([UNICORN], [unicorn], [unicorn/unicorn.h], [uc_ctl], [-lunicorn],
  [branch records by emulation])
OP_OPTIONAL([CAPSTONE], [capstone], [capstone/capstone.h], [cs_open], [-lcapstone],
  [branch records by emulation])
AC_SEARCH_LIBS([timer_create], [rt])
AM_CONDITIONAL([RUN_AHEAD],
  [test "$op_can_run_ahead" = 1 && test -n "$UNICORN_LIBS" && test -n "$CAPSTONE_LIBS"])
AM_CONDITIONAL([HOST_X86_64], [test "$host_cpu" = x86_64])

dnl What only the build host needs.
AS_IF([test "$enable_host_tools" = yes], [
  AS_IF([test -z "$DW_LIBS"],
    [AC_MSG_ERROR([the report tools need libdw: install libdw-dev, or use --disable-host-tools])])
  op_bfd_libs="-lopcodes-multiarch -lbfd-multiarch"
  OP_PROBE([bfd.h], [bfd_init], [$op_bfd_libs])
  OP_SUMMARISE([disassembly of other architectures (multiarch libbfd)], [$op_found])
  AS_IF([test "$op_found" = no], [op_bfd_libs="-lopcodes -lbfd"])
  OP_REQUIRE([BFD], [bfd.h], [bfd_init], [$op_bfd_libs], [binutils-dev and binutils-multiarch-dev])
  OP_REQUIRE([LZMA], [lzma.h], [lzma_code], [-llzma], [liblzma-dev])
  OP_REQUIRE([ZSTD], [zstd.h], [ZSTD_decompressStream], [-lzstd], [libzstd-dev])
  OP_REQUIRE([DL], [dlfcn.h], [dlopen], [-ldl], [libc6-dev])
  dnl init_disassemble_info() gained an argument in binutils 2.39.
  AC_CHECK_TYPE([fprintf_styled_ftype],
    [AC_DEFINE([HAVE_STYLED_DISASSEMBLY], [1], [libopcodes prints with styles.])], [],
    [[#include <dis-asm.h>]])
])

AS_IF([test "$enable_host_tools" != yes], [with_opencsd=no])
OP_OPTIONAL([OPENCSD], [opencsd], [opencsd/c_api/opencsd_c_api.h], [ocsd_dt_get_decode_stats],
  [-lopencsd_c_api -lopencsd], [decoding CoreSight trace])

dnl Some builds of Check need subunit, and the others do not have it.
op_check_libs="-lcheck -lm -lrt"
OP_PROBE([check.h], [srunner_run_all], [$op_check_libs])
AS_IF([test "$op_found" = no], [op_check_libs="-lcheck -lsubunit -lm -lrt"])
OP_OPTIONAL([CHECK], [check], [check.h], [srunner_run_all], [$op_check_libs], [unit tests])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
AS_IF([test "$silent" != yes], [AS_ECHO(["
$PACKAGE_STRING for $host:$op_summary"])])
