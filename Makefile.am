# One Makefile builds everything. Each folder adds its part in a Local.am, and every program lands
# at the top of the build directory.

AM_CPPFLAGS = -I$(top_srcdir) -include config.h $(LIBRARY_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -ffunction-sections -fdata-sections $(WARNINGS)
AM_LDFLAGS = -pthread -Wl,--as-needed -Wl,--gc-sections
ARFLAGS = cr

bin_PROGRAMS =
check_PROGRAMS =
noinst_LIBRARIES =
dist_man_MANS =
dist_doc_DATA = NEWS README doc/costs.md doc/installing.md doc/internals.md doc/sampling.md doc/stacks.md
dist_doc_DATA += doc/time.md doc/waits.md
BUILT_SOURCES =
CLEANFILES =
# What is added under a condition is missing from a tarball that was made without it.
EXTRA_DIST = .ci .clang-format .clang-tidy .shellcheckrc bootstrap doc pp/views/html/page
TESTS =

include libop/Local.am
include daemon/Local.am
if HOST_TOOLS
include pp/Local.am
endif
include packaging/Local.am
include testsuite/Local.am
