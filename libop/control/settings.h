/* The settings that opcontrol stores and oprofiled obeys. To add one, give it a member here and a
 * row in op_setting_table, which states its option, its help, its key in daemonrc and its limits.
 * Nothing here looks at the machine. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/text.h"

#define OP_DEFAULT_SESSION_DIR "/var/lib/oprofile"
#define OP_VMLINUX_NONE "none"
#define OP_MAX_EVENTS 64

struct op_address_range {
	uint64_t start, end; /* both 0 if not given */
};

/* The values of --branches and --unwind, in the order of their choices. */
enum op_branch_source {
	OP_BRANCHES_NONE,
	OP_BRANCHES_AUTO, /* the hardware's if it has them */
	OP_BRANCHES_HARDWARE,
	OP_BRANCHES_EMULATED,
};

enum op_setting_unwind {
	OP_SETTING_UNWIND_AUTO,
	OP_SETTING_UNWIND_TABLES,
	OP_SETTING_UNWIND_FP,
};

/* Owns its members. Start from op_settings_init(). */
struct op_settings {
	char *session_dir;
	struct op_strings events; /* none means the default event */
	uint64_t frequency_hz;
	uint64_t separate; /* enum op_separate */
	uint64_t stack_depth;
	uint64_t unwind;      /* enum op_setting_unwind */
	uint64_t stack_bytes; /* 0 to adapt */
	uint64_t branches;    /* enum op_branch_source */
	uint64_t branch_overhead_percent;
	uint64_t wait_threshold_ms; /* 0 if waits are not recorded */
	uint64_t wait_overhead_percent;
	struct op_strings images; /* none means all */
	char *vmlinux;            /* NULL for kallsyms, OP_VMLINUX_NONE, or a path */
	struct op_address_range kernel_range;
	uint64_t max_disk_bytes;
	uint64_t max_memory_bytes;
	uint64_t flush_interval_ms;
	uint64_t buffer_size, buffer_watershed, cpu_buffer_size; /* only stored and shown */
};

struct op_setting;
struct op_suffix;

/* How one type of value is read and written. `value` points into struct op_settings. */
struct op_setting_type {
	struct op_error *(*parse)(const struct op_setting *setting, const char *text, void *value);
	void (*print)(const struct op_setting *setting, const void *value, struct op_buffer *out);
	const struct op_suffix *units; /* of a number */
};

struct op_setting {
	const char *option;                 /* NULL if it is only in daemonrc */
	const char *argument;               /* for --help; NULL if the option takes none */
	const char *help;                   /* NULL hides it from --help */
	const char *key;                    /* NULL if it has no line of its own in daemonrc */
	const char *label;                  /* if set, --status shows it after the classic lines */
	const char *initial;                /* the default, as it prints */
	const char *implied;                /* the value when the option is given without one */
	const struct op_setting_type *type; /* NULL if it is accepted and ignored */
	size_t offset;
	uint64_t least, most; /* of a number */
	uint64_t bit;         /* of a flag */
	char letter;
	bool zero_allowed; /* as well as least to most */
	bool in_operf;     /* operf has the option too, without its letter */
	bool classic;      /* OProfile always wrote this key, so it is written at its default too */
};

extern const struct op_setting op_setting_table[];
extern const size_t op_setting_count;

OP_MUST_CHECK struct op_error *op_settings_init(struct op_settings *settings);
void op_settings_release(struct op_settings *settings);

/* Replaces the value; only events add up. The caller says in the error where the text was from. */
OP_MUST_CHECK struct op_error *op_settings_set(struct op_settings *settings,
					       const struct op_setting *setting, const char *text);

/* Appends text that op_settings_set() reads back. The setting has a key and a type. */
void op_settings_print(const struct op_settings *settings, const struct op_setting *setting,
		       struct op_buffer *out);
