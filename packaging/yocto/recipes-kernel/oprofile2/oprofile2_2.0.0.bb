SUMMARY = "Sampling profiler for Linux boards"
DESCRIPTION = "The part of OProfile 2 that records: opcontrol, oprofiled, operf, ocount and ophelp. \
               It needs no hardware counters. Its sessions are read on the build host."
SECTION = "devel"
# BitBake's word for a source with no licence file. The authors have not yet chosen a licence.
LICENSE = "CLOSED"

DEPENDS = "elfutils popt xxhash zlib"

inherit autotools bash-completion externalsrc pkgconfig systemd update-rc.d

EXTERNALSRC = "${OPROFILE2_SOURCE}"
EXTERNALSRC_SYMLINKS = ""

# configure uses libpfm4 if it is there. It is loaded with dlopen(), so the package must ask for it.
PACKAGECONFIG ??= ""
PACKAGECONFIG[libpfm] = ",,libpfm4,libpfm4"

EXTRA_OECONF = "--disable-host-tools"
EXTRA_OEMAKE = "systemdunitdir=${systemd_system_unitdir}"

# Neither service runs until it is enabled.
SYSTEMD_SERVICE:${PN} = "oprofile.service"
SYSTEMD_AUTO_ENABLE ?= "disable"
INITSCRIPT_NAME = "oprofile"
INITSCRIPT_PARAMS = "stop 80 0 1 6 ."

do_install:append() {
    install -D -m 0755 ${S}/packaging/oprofile.init ${D}${sysconfdir}/init.d/oprofile
}

RCONFLICTS:${PN} = "oprofile"
