#include "libop/engine/locate.h"

#include "libop/names/save.h"

/* A file that could not be opened through one process is tried again through others. */
enum {
	MOST_ATTEMPTS = 8
};

/* The work on one sample. */
struct walk {
	struct op_locator *locator;
	const struct op_record *record;
	struct op_process *process; /* NULL if there is none, or its mappings are not known */
	struct op_location *result;
};

void op_locator_release(struct op_locator *locator)
{
	op_space_release(&locator->kernel);
	op_mapped_file_free(locator->kernel_code);
	op_mapped_file_free(locator->unknown);
	op_mapped_file_free(locator->guest);
	op_vec_release(&locator->chain);
	free(locator->framed);
	op_vec_release(&locator->frames);
	op_vec_release(&locator->branches);
}

static bool worth_asking(const struct op_mapped_file *code, const struct op_record *record)
{
	return code->state == OP_MAPPED_UNASKED ||
	       (code->state == OP_MAPPED_UNIDENTIFIED && code->attempts < MOST_ATTEMPTS &&
		record->pid != code->asked_pid && record->time_ns > code->asked_ns);
}

/* `mapping` is NULL for the program. */
static struct op_mapped_at mapped_at(const struct walk *walk, const struct op_mapping *mapping)
{
	return (struct op_mapped_at){ .pid = walk->record->pid,
				      .tid = walk->record->tid,
				      .start = mapping ? mapping->start : 0,
				      .end = mapping ? mapping->end : 0 };
}

static struct op_error *ask_identity(struct walk *walk, struct op_mapped_file *code,
				     const struct op_mapping *mapping)
{
	const struct op_processes *processes = walk->locator->processes;
	const struct op_engine_host *host = &processes->config->host;
	if (worth_asking(code, walk->record)) {
		code->attempts++;
		code->asked_ns = OP_MAX(processes->now_ns, walk->record->time_ns);
		code->asked_pid = walk->record->pid;
		code->state = OP_MAPPED_ASKED;
		struct op_error *err = host->identify(host->self, code, mapped_at(walk, mapping));
		if (err) {
			code->state = OP_MAPPED_UNIDENTIFIED;
			return err;
		}
	}
	walk->result->needs_identity |= code->state == OP_MAPPED_ASKED;
	return NULL;
}

static struct op_error *anonymous_code(struct walk *walk, const struct op_mapping *mapping,
				       struct op_mapped_file **out)
{
	struct op_process *process = walk->process;
	OP_TRY(op_processes_make_anonymous(walk->locator->processes, process, walk->record->tid,
					   walk->record->time_ns));
	struct op_mapped_file *code = process->anonymous;
	if (mapping->start < code->image.low_vaddr || mapping->end > code->image.end_vaddr) {
		code->image.low_vaddr = OP_MIN(code->image.low_vaddr, mapping->start);
		code->image.end_vaddr = OP_MAX(code->image.end_vaddr, mapping->end);
		code->slot.serial = 0; /* so that the session gets the wider bounds */
	}
	*out = code;
	return NULL;
}

/* Once the host has found that a file holds generated code, its mapping is anonymous memory. */
static __attribute__((noinline)) void drop_file(struct op_space *space,
						const struct op_mapping *mapping)
{
	struct op_mapping *own = &space->mappings.items[mapping - space->mappings.items];
	op_mapped_file_assign(&own->code, NULL);
	own->offset = own->start;
}

static const struct op_mapping *user_mapping(const struct walk *walk, uint64_t address)
{
	const struct op_mapping *mapping =
		walk->process ? op_space_find(&walk->process->space, address) : NULL;
	if (mapping && mapping->code && mapping->code->is_generated)
		drop_file(&walk->process->space, mapping);
	if (mapping && !mapping->code && address >> OP_JIT_ADDRESS_BITS)
		return NULL;
	return mapping ? mapping : op_space_find(&walk->locator->processes->gates, address);
}

static const struct op_mapping *mapping_at(const struct walk *walk, enum op_cpu_mode mode,
					   uint64_t address)
{
	if (mode == OP_MODE_KERNEL)
		return op_space_find(&walk->locator->kernel, address);
	return mode == OP_MODE_USER ? user_mapping(walk, address) : NULL;
}

/* A runtime reuses addresses, so the name of generated code depends on when it ran: see save.h. */
static void label_with_time(const struct walk *walk, const struct op_mapped_file *anonymous)
{
	const struct op_processes *processes = walk->locator->processes;
	const uint64_t time_ns = walk->record->time_ns;
	const bool has_jitdump = walk->process->jitdump;
	const bool may_have_map = anonymous->state == OP_MAPPED_ASKED || anonymous->file.inode;
	const bool is_late = time_ns + OP_JIT_LATE_NS < processes->now_ns;
	if (!processes->config->host.generated_code || !(has_jitdump || may_have_map || is_late))
		return;
	const uint64_t step_ns = has_jitdump ? OP_JIT_DUMP_STEP_NS : OP_JIT_MAP_STEP_NS;
	op_sample_labels_set(&walk->result->located.labels, OP_LABEL_CODE_TIME,
			     time_ns & ~(step_ns - 1));
}

/* The sample will wait for the host's answer, and then go to one image or the other. */
static struct op_error *place_in_doubt(struct walk *walk, const struct op_mapping *mapping,
				       uint64_t address, struct op_place *place)
{
	struct op_mapped_file *code = place->code;
	struct op_mapped_file *anonymous;
	OP_TRY(ask_identity(walk, code, mapping));
	if (code->state != OP_MAPPED_ASKED && !code->is_generated)
		return NULL;
	OP_TRY(anonymous_code(walk, mapping, &anonymous));
	label_with_time(walk, anonymous);
	walk->result->needs_identity |= anonymous->state == OP_MAPPED_ASKED;
	if (code->is_generated)
		*place = (struct op_place){ address, anonymous };
	else if (!code->anonymous)
		code->anonymous = op_mapped_file_hold(anonymous);
	return NULL;
}

static struct op_error *place_in(struct walk *walk, const struct op_mapping *mapping,
				 uint64_t address, struct op_place *place)
{
	*place = (struct op_place){ .code = mapping ? mapping->code : walk->locator->unknown };
	if (!place->code) {
		OP_TRY(anonymous_code(walk, mapping, &place->code));
		place->offset = address;
		label_with_time(walk, place->code);
		walk->result->needs_identity |= place->code->state == OP_MAPPED_ASKED;
		return NULL;
	}
	if (mapping && place->code->image.kind != OP_IMAGE_UNKNOWN)
		place->offset = address - mapping->start + mapping->offset;
	if (place->code->state == OP_MAPPED_IDENTIFIED)
		return NULL;
	return place->code->doubt ? place_in_doubt(walk, mapping, address, place)
				  : ask_identity(walk, place->code, mapping);
}

static enum op_cpu_mode mode_of_marker(uint64_t marker)
{
	if (marker == OP_CHAIN_KERNEL)
		return OP_MODE_KERNEL;
	return marker == OP_CHAIN_USER ? OP_MODE_USER : OP_MODE_OTHER;
}

static struct op_error *rules_for(void *argument, const struct op_mapping *mapping, uint64_t offset,
				  const struct op_rule_page **page)
{
	static const struct op_rule_page unread = { .unread = true };
	struct walk *walk = argument;
	const struct op_engine_host *host = &walk->locator->processes->config->host;
	struct op_mapped_file *code = mapping->code;
	if (code->state != OP_MAPPED_IDENTIFIED && !code->is_generated)
		OP_TRY(ask_identity(walk, code, mapping));
	*page = code->state == OP_MAPPED_ASKED ? NULL : &unread;
	if (code->state != OP_MAPPED_IDENTIFIED || code->image.kind == OP_IMAGE_UNKNOWN ||
	    walk->record->time_ns < code->valid_from_ns)
		return NULL;
	return host->rules(host->self, code, offset - code->member.offset, mapped_at(walk, mapping),
			   page);
}

static uint32_t kernel_part_of(const struct op_sample_record *sample)
{
	uint32_t length = 0;
	while (length < sample->chain_length && sample->chain[length] != OP_CHAIN_USER)
		length++;
	return length;
}

/* To unwind its own samples the recorder would make rules, and so more samples of its own. */
static bool is_recorder(const struct op_processes *processes, const struct op_process *process)
{
	const struct op_mapped_file *program = process->program;
	const struct op_process *own =
		op_table_find(&processes->table, &processes->config->own_pid);
	return processes->config->own_pid && own && own->program && program && !program->listed &&
	       program->file.inode == own->program->file.inode &&
	       !strcmp(op_mapped_file_path(program), op_mapped_file_path(own->program));
}

/* Gives `unwound` the whole chain: the kernel's frames, then those of the user stack. */
static struct op_error *unwind_user_stack(struct walk *walk, struct op_sample_record *unwound,
					  struct op_unwinding *unwinding)
{
	struct op_locator *locator = walk->locator;
	const uint32_t kernel_length = kernel_part_of(unwound);
	/* With room for markers, and for one frame too many, which shows that the limit was met. */
	const uint32_t capacity = 2 * locator->processes->config->stack_depth + 4;
	if (!locator->framed && !(locator->framed = calloc(1, sizeof *locator->framed)))
		return op_error_no_memory();
	OP_TRY(op_vec_reserve(&locator->chain, (size_t)kernel_length + capacity));
	if (kernel_length)
		memcpy(locator->chain.items, unwound->chain, kernel_length * sizeof(uint64_t));
	*unwinding = (struct op_unwinding){ .space = &walk->process->space,
					    .rules = rules_for,
					    .argument = walk,
					    .chain = locator->chain.items + kernel_length,
					    .capacity = capacity,
					    .framed = locator->framed,
					    .pid = walk->record->pid };
	const struct op_mapped_file *generated = walk->process->anonymous;
	if (generated && generated->state != OP_MAPPED_ASKED)
		unwinding->stubs = generated->stubs;
	else
		unwinding->stubs_unknown = locator->processes->config->host.generated_code;
	const bool has_records = unwound->user->arch->frames.record.exists;
	if (kernel_length < unwound->chain_length && !has_records && !unwound->user->chain_is_spare)
		return NULL;
	if (kernel_length < unwound->chain_length && has_records) {
		const uint32_t frames = unwound->chain_length - 1 - (kernel_length > 0);
		unwinding->followed_is_cut = unwound->user->chain_is_spare &&
					     frames >= locator->processes->config->stack_depth;
		unwinding->followed = unwound->chain + kernel_length + 1;
		unwinding->followed_length = unwound->chain_length - kernel_length - 1;
	}
	OP_TRY(op_unwind(unwound->user, unwinding));
	if (!unwinding->pending && walk->record->kind == OP_RECORD_SAMPLE)
		op_stack_demand_add(&locator->demand, unwinding->needed_bytes);
	unwound->chain = locator->chain.items;
	unwound->chain_length = kernel_length + unwinding->length;

	/* A copy of the process, kept until the rules come, must share its anonymous image. */
	struct op_mapped_file *anonymous;
	if (unwinding->pending && !walk->process->anonymous)
		OP_VEC_EACH(mapping, &walk->process->space.mappings)
			if (!mapping->code || mapping->code->doubt == OP_DOUBT_UNLINKED)
				return anonymous_code(walk, mapping, &anonymous);
	return NULL;
}

/* The kind of a wait is read from the kernel's frames, so those are kept whatever the depth. */
static uint32_t depth_of(const struct op_locator *locator, const struct op_record *record)
{
	const uint32_t depth = locator->processes->config->stack_depth;
	if (record->kind == OP_RECORD_SAMPLE)
		return depth;
	const struct op_sample_record *sample = &record->sample;
	uint32_t kernel_frames = 0;
	for (uint32_t i = 0; i < sample->chain_length && sample->chain[i] != OP_CHAIN_USER; i++)
		kernel_frames += sample->chain[i] < OP_CHAIN_FIRST_MARKER;
	return OP_MAX(kernel_frames, sample->mode == OP_MODE_KERNEL) + OP_MAX(depth, 1);
}

static struct op_error *locate_callers(struct walk *walk)
{
	const struct op_sample_record *sample = &walk->record->sample;
	const uint32_t depth = depth_of(walk->locator, walk->record);
	struct op_located *located = &walk->result->located;
	enum op_cpu_mode mode = sample->mode;
	const bool thumb =
		walk->locator->may_run_thumb && (!sample->user || sample->user->arch->has_thumb);
	bool first_of_chain = true;
	bool interrupted = true; /* the first address in each mode is not a return address */

	located->has_stack = true;
	for (uint32_t i = 0; i < sample->chain_length; i++) {
		uint64_t address = sample->chain[i];
		if (address >= OP_CHAIN_FIRST_MARKER) {
			mode = mode_of_marker(address);
			interrupted = true;
			continue;
		}
		if (mode == OP_MODE_OTHER && sample->in_guest) /* the guest's own callers */
			continue;
		const bool is_the_sample = first_of_chain && mode == sample->mode;
		const bool entered_kernel = interrupted && sample->mode == OP_MODE_KERNEL;
		if (!interrupted)
			address = op_call_site(address, thumb);
		first_of_chain = interrupted = false;
		if (is_the_sample)
			continue;

		/* An address in no mapping came from a false frame pointer, as did all after it. */
		const struct op_mapping *mapping = mapping_at(walk, mode, address);
		if (!mapping && mode == OP_MODE_USER) {
			/* During exec, the caller of the system call is already unmapped. */
			located->stack_end = entered_kernel && walk->process ? OP_STACK_COMPLETE
									     : OP_STACK_BAD_FRAME;
			return NULL;
		}
		if (located->frame_count == depth) {
			located->stack_end = OP_STACK_DEPTH_LIMIT;
			return NULL;
		}
		OP_TRY(place_in(walk, mapping, address, &located->frames[located->frame_count++]));
	}
	if (located->frame_count == depth && located->stack_end == OP_STACK_UNCHECKED)
		located->stack_end = OP_STACK_DEPTH_LIMIT;
	return NULL;
}

/* A branch does not say which mode each end is in. */
static const struct op_mapping *branch_mapping(const struct walk *walk, uint64_t address)
{
	const struct op_mapping *mapping = user_mapping(walk, address);
	return mapping || !address ? mapping : op_space_find(&walk->locator->kernel, address);
}

static struct op_error *locate_branches(struct walk *walk, const struct op_taken_branch *stack,
					uint32_t count, uint64_t scale)
{
	struct op_located *located = &walk->result->located;
	OP_TRY(op_vec_reserve(&walk->locator->branches, count));
	located->branches = walk->locator->branches.items;
	for (uint32_t i = 0; i < count; i++) {
		const struct op_taken_branch *taken = &stack[i];
		if (!taken->from && !taken->to)
			continue;
		struct op_located_branch *branch = &located->branches[located->branch_count++];
		*branch = (struct op_located_branch){ .count = 1,
						      .scale = scale,
						      .flags = (uint32_t)taken->flags };
		const struct op_mapping *target = branch_mapping(walk, taken->to);
		OP_TRY(place_in(walk, branch_mapping(walk, taken->from), taken->from,
				&branch->from));
		OP_TRY(place_in(walk, target, taken->to, &branch->to));

		const uint64_t next = i ? stack[i - 1].from : 0;
		if (target && branch->to.code->image.kind != OP_IMAGE_UNKNOWN &&
		    next >= taken->to && next < target->end)
			OP_TRY(place_in(walk, target, next, &branch->run_end));
	}
	return NULL;
}

/* This comes first, since the host may free kernel handles that a place would have borrowed. */
static struct op_error *check_kernel_map(struct op_locator *locator,
					 const struct op_sample_record *sample)
{
	const struct op_engine_host *host = &locator->processes->config->host;
	if (!locator->may_ask_about_kernel || sample->mode != OP_MODE_KERNEL ||
	    !host->kernel_address_unknown)
		return NULL;
	bool known = op_space_find(&locator->kernel, sample->ip);
	for (uint32_t i = 0; known && i < sample->chain_length && sample->chain[i] != OP_CHAIN_USER;
	     i++)
		known = sample->chain[i] >= OP_CHAIN_FIRST_MARKER ||
			op_space_find(&locator->kernel, sample->chain[i]);
	if (known)
		return NULL;
	locator->may_ask_about_kernel = false;
	return host->kernel_address_unknown(host->self);
}

/* Fills in the application and the labels, and applies the image filter. */
static inline __attribute__((always_inline)) void
begin_result(struct walk *walk, uint32_t event, const struct op_sample_labels *labels,
	     enum op_cpu_mode mode, uint64_t ip)
{
	const struct op_locator *locator = walk->locator;
	struct op_mapped_file *application = walk->process ? walk->process->program : NULL;
	if (!application)
		application = mode == OP_MODE_KERNEL && locator->kernel_code ? locator->kernel_code
									     : locator->unknown;
	const struct op_mapping *mapping = mapping_at(walk, mode, ip);
	const struct op_strings *filter = locator->processes->config->image_filter;
	*walk->result = (struct op_location){
		.located = { .time_ns = walk->record->time_ns,
			     .labels = *labels,
			     .application = application,
			     .thread = { walk->record->pid, walk->record->tid },
			     .event = event },
		.filtered = filter->count && !application->listed &&
			    !(mapping && mapping->code && mapping->code->listed),
		.mapping = mapping,
	};
}

struct op_error *op_locator_process(struct op_locator *locator, const struct op_record *record,
				    struct op_process **out)
{
	OP_TRY(op_processes_get(locator->processes, record->pid, out));
	struct op_process *process = *out;
	if (process && !process->threads.count) /* a late sample delays freeing it */
		process->changed_ns = OP_MAX(process->changed_ns, record->time_ns);
	if (process && record->time_ns < process->known_from_ns)
		*out = NULL;
	return NULL;
}

struct op_error *op_locate(struct op_locator *locator, const struct op_record *record,
			   struct op_process *process, const struct op_sample_labels *labels,
			   struct op_location *out)
{
	const uint32_t stack_depth = locator->processes->config->stack_depth;
	const struct op_sample_record *sample = &record->sample;
	struct op_located *located = &out->located;
	struct walk walk = { locator, record, process, out };
	OP_TRY(check_kernel_map(locator, sample));
	begin_result(&walk, sample->event, labels, sample->mode, sample->ip);
	if (out->filtered)
		return NULL;

	struct op_record unwound;
	const bool is_own =
		sample->user && process && stack_depth && is_recorder(locator->processes, process);
	if (sample->user && process && stack_depth && !is_own) {
		struct op_unwinding unwinding;
		unwound = *record;
		walk.record = &unwound;
		sample = &unwound.sample;
		OP_TRY(unwind_user_stack(&walk, &unwound.sample, &unwinding));
		located->stack_end = unwinding.end;
		out->needs_rules = unwinding.pending;
		out->awaited = unwinding.awaited;
	} else if (is_own || (sample->user && sample->user->chain_is_spare)) {
		/* Nothing checks the user part of the kernel's chain. */
		located->has_stack = is_own;
		unwound = *record;
		unwound.sample.chain_length = kernel_part_of(sample);
		walk.record = &unwound;
		sample = &unwound.sample;
	}

	OP_TRY(op_vec_reserve(&locator->frames, 1 + (size_t)sample->chain_length));
	located->tally = (struct op_tally){ sample->samples, sample->period };
	located->frames = locator->frames.items;
	located->frame_count = 1;
	OP_TRY(place_in(&walk, out->mapping, sample->ip, &located->frames[0]));
	if (sample->in_guest)
		located->frames[0].code = locator->guest;
	if (located->application->state != OP_MAPPED_IDENTIFIED)
		OP_TRY(ask_identity(&walk, located->application, NULL));
	if (sample->chain_length && (stack_depth || op_record_is_sched(record)))
		OP_TRY(locate_callers(&walk));
	return sample->branch_count
		       ? locate_branches(&walk, sample->branches, sample->branch_count, 1)
		       : NULL;
}

struct op_error *op_locate_burst(struct op_locator *locator, const struct op_record *record,
				 struct op_process *process, const struct op_sample_labels *labels,
				 struct op_location *out)
{
	const struct op_burst_record *burst = &record->burst;
	struct walk walk = { locator, record, process, out };
	begin_result(&walk, burst->event, labels, OP_MODE_USER, burst->ip);
	if (out->filtered)
		return NULL;
	OP_TRY(ask_identity(&walk, out->located.application, NULL));
	return locate_branches(&walk, burst->branches, burst->branch_count, burst->scale);
}

struct op_error *op_locator_has_rules(struct op_locator *locator, const struct op_record *record,
				      struct op_process *process, uint64_t awaited, bool *has)
{
	struct walk walk = { locator, record, process, &(struct op_location){ .filtered = false } };
	const struct op_mapping *mapping = user_mapping(&walk, awaited);
	const struct op_rule_page *page;
	*has = !process->anonymous || process->anonymous->state != OP_MAPPED_ASKED;
	if (!mapping || !mapping->code)
		return NULL;
	OP_TRY(rules_for(&walk, mapping, awaited - mapping->start + mapping->offset, &page));
	*has = page;
	return NULL;
}
