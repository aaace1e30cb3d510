/* How each type of setting is parsed and printed. A row of op_setting_table points to one of these,
 * and its member of struct op_settings has the C type that is noted here. */
#pragma once

#include "libop/control/settings.h"

extern const struct op_setting_type op_value_number;   /* uint64_t: decimal, or hex after 0x */
extern const struct op_setting_type op_value_size;     /* uint64_t bytes: 512K, 32M, 1G */
extern const struct op_setting_type op_value_duration; /* uint64_t ms: 500ms, 10, 10s, 5m, 1h */
extern const struct op_setting_type op_value_flag;     /* one bit of a uint64_t: 0 or 1 */
extern const struct op_setting_type op_value_choice;   /* uint64_t: which of the argument's a|b|c */
extern const struct op_setting_type op_value_duration_or_none; /* uint64_t ms; "none" is 0 */
extern const struct op_setting_type op_value_separation;       /* uint64_t: lib,thread */
extern const struct op_setting_type op_value_text;             /* char *; empty is the default */
extern const struct op_setting_type op_value_paths;  /* struct op_strings; "all" is none */
extern const struct op_setting_type op_value_events; /* struct op_strings */
extern const struct op_setting_type op_value_range;  /* struct op_address_range */
