################################################################################
#
# oprofile2
#
################################################################################

# Built from the tree that holds this file. There is no OPROFILE2_LICENSE, because
# the authors have not yet chosen one.
OPROFILE2_SITE = $(BR2_EXTERNAL_OPROFILE2_PATH)/../..
OPROFILE2_SITE_METHOD = local
OPROFILE2_OVERRIDE_SRCDIR_RSYNC_EXCLUSIONS = --exclude=/build --exclude='*.[oa]'
OPROFILE2_REDISTRIBUTE = NO
OPROFILE2_AUTORECONF = YES
OPROFILE2_DEPENDENCIES = host-pkgconf elfutils popt xxhash zlib
OPROFILE2_CONF_OPTS = --disable-host-tools
OPROFILE2_INSTALL_TARGET_OPTS = DESTDIR=$(TARGET_DIR) install-exec

ifeq ($(BR2_PACKAGE_LIBPFM4),y)
OPROFILE2_DEPENDENCIES += libpfm4
endif

define OPROFILE2_LINUX_CONFIG_FIXUPS
	$(call KCONFIG_ENABLE_OPT,CONFIG_PERF_EVENTS)
	$(call KCONFIG_ENABLE_OPT,CONFIG_FILE_LOCKING)
endef

ifeq ($(BR2_PACKAGE_OPROFILE2_AT_BOOT),y)
define OPROFILE2_INSTALL_INIT_SYSV
	$(INSTALL) -D -m 0755 $(@D)/packaging/oprofile.init $(TARGET_DIR)/etc/init.d/S20oprofile
endef

define OPROFILE2_INSTALL_INIT_SYSTEMD
	$(TARGET_MAKE_ENV) $(MAKE) -C $(@D) DESTDIR=$(TARGET_DIR) install-data-local
endef
endif

$(eval $(autotools-package))
