#include "libop/unwind/go.h"

#include "libop/base/text.h"
#include "libop/unwind/expression.h"

enum {
	X86_CALL = 0xe8,
	X86_CALL_BYTES = 5
};

enum role {
	ORDINARY,
	ROOT,     /* of a goroutine or a thread; or it leaves a goroutine for the scheduler */
	SWITCHES, /* to another stack, or realigns its own, and its table does not say so */
	JUMPS,    /* into another goroutine */
	RETURNS_FROM_SIGNAL,
};

static enum role role_of(const char *name)
{
	static const char prefix[] = "runtime.";
	static const struct {
		const char *name;
		enum role role;
	} functions[] = {
		{ "asmcgocall", SWITCHES },
		{ "callCgoMmap", SWITCHES },
		{ "callCgoMunmap", SWITCHES },
		{ "callCgoSigaction", SWITCHES },
		{ "cgocallback", SWITCHES },
		{ "clone", ROOT },
		{ "goexit", ROOT },
		{ "gogo", JUMPS },
		{ "mcall", ROOT },
		{ "morestack", ROOT },
		{ "mstart", ROOT },
		{ "nanotime1", SWITCHES },
		{ "rt0_go", ROOT },
		{ "sigfwd", SWITCHES },
		{ "sigreturn", RETURNS_FROM_SIGNAL },
		{ "sigreturn__sigaction", RETURNS_FROM_SIGNAL },
		{ "switchToCrashStack0", JUMPS },
		{ "systemstack", SWITCHES },
		{ "vgetrandom1", SWITCHES },
		{ "walltime", SWITCHES },
		{ "walltime1", SWITCHES },
	};
	if (!op_text_starts_with(name, prefix))
		return !strcmp(name, "time.now") ? SWITCHES
		       : !strcmp(name, "gogo")   ? JUMPS
						 : ORDINARY;
	for (size_t i = 0; i < OP_COUNT_OF(functions); i++)
		if (!strcmp(name + strlen(prefix), functions[i].name))
			return functions[i].role;
	return ORDINARY;
}

/* x86-64 saves the frame pointer under the return address. With a link register, the return address
 * is at the bottom of the frame, and AArch64's frame pointer is under that. */
static struct op_rule rule_of_frame(const struct op_arch *arch, int32_t frame_bytes)
{
	const uint8_t pushed_bytes = arch->frames.pushed_bytes;
	struct op_rule rule = op_rule_of_leaf(pushed_bytes);
	rule.cfa_offset += frame_bytes;
	rule.is_go_frame = frame_bytes > 0;
	if (!frame_bytes)
		return rule;
	if (!pushed_bytes && frame_bytes >= INT16_MAX - arch->word_bytes)
		return (struct op_rule){ .kind = OP_RULE_TOO_LARGE };
	if (!pushed_bytes)
		rule.return_at = (int16_t)-frame_bytes;
	if (arch->word_bytes == 8)
		rule.fp_at = (int16_t)(rule.return_at - 8);
	return rule;
}

/* The runtime comes early in the table, so this reads little of it. */
static void find_frameless(struct op_go_rules *go)
{
	go->sought_frameless = true;
	for (size_t i = 0, found = 0;
	     i < op_go_table_count(go->table) && found < OP_COUNT_OF(go->frameless); i++) {
		struct op_go_function function;
		uint64_t end;
		if (!op_go_table_function(go->table, i, &function) ||
		    (strcmp(function.name, "runtime.systemstack") != 0 &&
		     strcmp(function.name, "runtime.asmcgocall") != 0))
			continue;
		const bool is_frameless =
			!op_go_table_frame_bytes(go->table, function.vaddr, &function, &end) &&
			end >= function.vaddr + function.size;
		go->frameless[found++] = is_frameless ? function.vaddr : 0;
	}
}

/* Finds the first of x86's direct calls that returns above *after, and no higher than `most`. It
 * may be a part of some other instruction, so its target must be checked. */
static bool next_call(const struct op_go_rules *go, uint64_t *after, uint64_t most,
		      uint64_t *target)
{
	struct op_cursor code = go->code->bytes_at(go->code, *after + 1 - X86_CALL_BYTES);
	while (++*after <= most && code.left) {
		if (op_cursor_u8(&code) != X86_CALL)
			continue;
		*target = *after + (uint64_t)(int32_t)op_cursor_u32(&code);
		return !code.failed;
	}
	return false;
}

/* Where a frameless switch returns to in the function that starts at `vaddr`; or its start, if
 * there are several such places; or 0. */
static uint64_t return_from_switch(const struct op_go_rules *go, uint64_t vaddr)
{
	struct op_go_function function;
	if (!op_go_table_function_at(go->table, vaddr, &function) || function.vaddr != vaddr)
		return 0;
	uint64_t found = 0;
	for (uint64_t at = vaddr, target; next_call(go, &at, vaddr + function.size, &target);)
		if (target && (target == go->frameless[0] || target == go->frameless[1]))
			found = found ? vaddr + 1 : at;
	return found;
}

/* A return address is looked up a byte early, so the last byte of the call has the detail. */
static void add_callee(struct op_go_rules *go, uint64_t vaddr, uint64_t *end_vaddr,
		       struct op_buffer *details)
{
	if (!go->sought_frameless)
		find_frameless(go);
	if (!go->frameless[0] && !go->frameless[1])
		return;
	for (uint64_t at = vaddr, target; next_call(go, &at, *end_vaddr, &target);) {
		const uint64_t skipped = return_from_switch(go, target);
		if (!skipped)
			continue;
		*end_vaddr = OP_MAX(at - 1, vaddr + 1);
		if (at != vaddr + 1)
			return;
		OP_LOCAL(op_buffer) distance = { 0 };
		op_expression_put(&distance, OP_DO_CONSTANT, (int64_t)(skipped - at));
		op_details_put(details, OP_COLUMN_CALLEE, &distance);
		return;
	}
}

bool op_go_rule(struct op_go_rules *go, uint64_t vaddr, struct op_rule *rule, uint64_t *end_vaddr,
		struct op_buffer *details)
{
	struct op_go_function function;
	const int32_t frame_bytes =
		go->table ? op_go_table_frame_bytes(go->table, vaddr, &function, end_vaddr) : -1;
	const enum role role = frame_bytes < 0 ? ORDINARY : role_of(function.name);
	if (frame_bytes < 0 || role == RETURNS_FROM_SIGNAL)
		return false;
	/* Elsewhere the runtime has no frame pointer, or changes it along with the stack. */
	const bool keeps_chain = go->arch == &op_arch_x86_64;
	*rule = rule_of_frame(go->arch, frame_bytes);
	if (role == SWITCHES && keeps_chain)
		rule->kind = OP_RULE_SWITCHED;
	else if (role != ORDINARY)
		*rule = (struct op_rule){ .kind = role == ROOT ? OP_RULE_OUTERMOST
							       : OP_RULE_UNUSABLE };
	if (keeps_chain && rule->is_go_frame)
		add_callee(go, vaddr, end_vaddr, details);
	return true;
}
