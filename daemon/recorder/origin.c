#include "daemon/recorder/origin.h"

#include <sys/auxv.h>
#include <sys/utsname.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"

static bool read_uuid(const char *path, struct op_uuid *uuid)
{
	char text[64];
	size_t digits = 0;
	if (!op_file_first_line(path, text, sizeof text))
		return false;
	for (const char *c = text; *c && digits < 2 * sizeof uuid->bytes; c++) {
		uint64_t value;
		const char digit[] = { *c, '\0' };
		if (op_text_to_u64(digit, 16, &value)) {
			uuid->bytes[digits / 2] = (uint8_t)(uuid->bytes[digits / 2] * 16U + value);
			digits++;
		}
	}
	return digits == 2 * sizeof uuid->bytes;
}

/* A kernel without sysctls gives out no UUIDs, but gives each program 16 random bytes. */
static struct op_uuid make_uuid(void)
{
	struct {
		uint8_t random[16];
		uint64_t wall_ns, boot_ns;
	} seed = { .wall_ns = op_clock_ns(CLOCK_REALTIME), .boot_ns = op_clock_ns(CLOCK_BOOTTIME) };
	if (getauxval(AT_RANDOM)) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		memcpy(seed.random, (const void *)getauxval(AT_RANDOM), sizeof seed.random);
	struct op_uuid uuid;
	memcpy(uuid.bytes, op_digest_of(&seed, sizeof seed).bytes, sizeof uuid.bytes);
	return uuid;
}

struct op_error *op_origin_describe(const struct op_recorder_config *config,
				    struct op_recording *recording)
{
	if (!read_uuid("/proc/sys/kernel/random/uuid", &recording->uuid))
		recording->uuid = make_uuid();
	read_uuid("/proc/sys/kernel/random/boot_id", &recording->boot_id);
	recording->separate = (uint32_t)config->settings.separate;
	recording->stack_depth = config->request.stack_depth;
	recording->recorder = op_text_format("%s " PACKAGE_VERSION, config->program);

	struct utsname system;
	if (uname(&system))
		return NULL;
	OP_TRY(op_text_set(&recording->hostname, system.nodename));
	OP_TRY(op_text_set(&recording->kernel_release, system.release));
	return op_text_set(&recording->architecture, system.machine);
}
