#include "libop/names/modes.h"

#include <fnmatch.h>

#include "libop/model/sample_log.h"

/* What a function of the kernel says about the mode. The first three hold for its callees too. */
enum evidence {
	IN_IRQ,
	IN_SOFTIRQ,
	IN_IDLE_LOOP,
	AT_IRQ_ENTRY, /* its callees may be the scheduler, or a signal's delivery */
	IN_NETWORK,   /* which the idle task runs only in a softirq */
	NOT_IDLING,   /* which the idle task runs only in an interrupt of some kind */
	NO_EVIDENCE,
};

/* Patterns of names, without a compiler's suffix such as ".isra.0". The first match counts. */
/* clang-format off */
static const char *const *const patterns[NO_EVIDENCE] = {
	[IN_IRQ] = (const char *const[]){
		"handle_irq_event*", "__handle_irq_event_percpu", "handle_edge_irq",
		"handle_fasteoi_irq", "handle_level_irq", "handle_percpu_irq",
		"handle_percpu_devid_irq", "hrtimer_interrupt", "irq_enter", "irq_enter_rcu",
		"irq_exit", "irq_exit_rcu", "__irq_exit_rcu", "do_IRQ", "__common_interrupt",
		"__sysvec_*", "smp_apic_timer_interrupt", "gic_handle_irq", "__handle_domain_irq",
		"handle_IPI", "do_handle_IPI", NULL },
	[IN_SOFTIRQ] = (const char *const[]){
		"__do_softirq", "handle_softirqs", "net_rx_action", "net_tx_action",
		"run_timer_softirq", "hrtimer_run_softirq", "tasklet_action*", "tasklet_hi_action",
		"blk_done_softirq", "irq_poll_softirq", "rcu_core_si", "rcu_process_callbacks",
		"run_rebalance_domains", "sched_balance_softirq", NULL },
	[IN_IDLE_LOOP] = (const char *const[]){
		"do_idle", "cpu_idle_poll", "default_idle*", "arch_cpu_idle", "cpuidle_enter*",
		"native_safe_halt", "pv_native_safe_halt", "intel_idle*", "mwait_idle*", "poll_idle",
		"acpi_idle_*", NULL },
	[AT_IRQ_ENTRY] = (const char *const[]){
		"asm_sysvec_*", "sysvec_*", "asm_common_interrupt", "common_interrupt",
		"irq_entries_start", NULL },
	[IN_NETWORK] = (const char *const[]){
		"tcp_*", "__tcp_*", "udp_*", "udp4_*", "udp6_*", "__udp*", "ip_*", "__ip_*", "ip6_*",
		"ipv4_*", "ipv6_*", "inet_*", "__inet*", "fib_*", "nf_*", "__nf_*", "nft_*", "ipt_*",
		"br_*", "netif_receive_*", "__netif_receive_*", "napi_gro_*", "dev_gro_*",
		"__napi_poll", "process_backlog", "__dev_queue_xmit", "dev_hard_start_xmit", NULL },
	[NOT_IDLING] = (const char *const[]){
		"skb_*", "__skb_*", "sock_*", "sk_*", "napi_*", "__napi_*", "netif_*", "eth_*",
		"csum_*", "do_csum", "blk_*", "__blk_*", "bio_*", "scsi_*", "nvme_*", "mmc_*", "usb_*",
		"virtqueue_*", "virtnet_*", "dma_*", "kfree*", "kmem_cache_*", "__slab_free",
		"rcu_do_batch", "rcu_core", "__run_timers", "call_timer_fn", NULL },
};
/* clang-format on */

/* What the engine made of a context. */
enum task {
	SETTLED, /* not in the kernel, or folded */
	IDLE_TASK,
	NAMED_TASK,
	UNNAMED_TASK, /* perhaps the idle task, as seen from a PID namespace */
};

struct refiner {
	struct op_session *flush;
	uint8_t *tasks;  /* enum task, for each context */
	uint8_t *frames; /* enum evidence: the innermost that holds for callees, for each frame */
	OP_TABLE(struct judged {
		uint64_t key; /* the address of a symbol's name */
		enum evidence evidence;
	}) judged;
};

static void refiner_release(struct refiner *refiner)
{
	free(refiner->tasks);
	free(refiner->frames);
	op_table_release(&refiner->judged);
}

static enum evidence evidence_of_name(const char *symbol, enum op_image_kind kind)
{
	char name[64] = "";
	memcpy(name, symbol, OP_MIN(strcspn(symbol, "."), sizeof name - 1));
	for (enum evidence evidence = 0; evidence < NO_EVIDENCE; evidence++)
		for (const char *const *pattern = patterns[evidence]; *pattern; pattern++)
			if (**pattern == *name && !fnmatch(*pattern, name, 0))
				return evidence;
	/* Of modules, the idle loop calls only the drivers that put a CPU to sleep. */
	const bool may_idle =
		kind != OP_IMAGE_MODULE || strstr(name, "idle") || strstr(name, "halt");
	return may_idle ? NO_EVIDENCE : NOT_IDLING;
}

static enum evidence evidence_at(struct refiner *refiner, uint32_t image_id, uint64_t offset)
{
	const struct op_image *image = &refiner->flush->images.items[image_id];
	if (image->kind != OP_IMAGE_KERNEL && image->kind != OP_IMAGE_MODULE)
		return NO_EVIDENCE;
	const struct op_saved_symbol *symbol = op_image_symbol_at(image, offset);
	if (!symbol)
		return NO_EVIDENCE;
	const uint64_t key = (uintptr_t)symbol->name;
	struct judged *row = op_table_find(&refiner->judged, &key);
	if (row)
		return row->evidence;
	const enum evidence evidence = evidence_of_name(symbol->name, image->kind);
	if ((row = op_table_put(&refiner->judged, &key)))
		row->evidence = evidence;
	return evidence;
}

/* NULL if the engine's label stands. */
static const char *mode_shown(enum task task, enum evidence leaf, enum evidence stack)
{
	if (stack == IN_IRQ || leaf == AT_IRQ_ENTRY)
		return OP_MODE_NAME_IRQ;
	if (stack == IN_SOFTIRQ || (task == IDLE_TASK && leaf == IN_NETWORK))
		return OP_MODE_NAME_SOFTIRQ;
	if (task == IDLE_TASK && leaf == NOT_IDLING)
		return OP_MODE_NAME_KERNEL;
	return task == UNNAMED_TASK && stack == IN_IDLE_LOOP ? OP_MODE_NAME_IDLE : NULL;
}

static enum task task_of(const struct op_labels *labels, uint32_t set)
{
	struct op_label label;
	if (!op_labels_find(labels, set, OP_LABEL_MODE, &label) || !label.text ||
	    !strcmp(label.text, OP_MODE_NAME_USER))
		return SETTLED;
	if (!strcmp(label.text, OP_MODE_NAME_IDLE))
		return IDLE_TASK;
	return op_labels_find(labels, set, OP_LABEL_COMMAND, &label) ? NAMED_TASK : UNNAMED_TASK;
}

static struct op_error *change_mode(struct op_session *flush, const char *mode, uint32_t *id)
{
	struct op_context context = flush->contexts.items[*id].key;
	OP_TRY(op_labels_add(&flush->labels, &context.labels,
			     (struct op_label){ OP_LABEL_MODE, 0, mode }));
	return op_session_add_context(flush, &context, id);
}

/* Moves a part of the count at that position to another context. */
static struct op_error *move_count(struct op_session *flush, size_t at, struct op_tally part,
				   uint32_t context)
{
	struct op_count moved = { flush->counts.items[at].key, part };
	moved.key.context = context;
	OP_TRY(op_session_add_count(flush, &moved));
	flush->counts.items[at].tally.samples -= part.samples;
	flush->counts.items[at].tally.period -= part.period;
	return NULL;
}

static struct op_error *refine_stack(struct refiner *refiner, size_t at, size_t context_count)
{
	struct op_session *flush = refiner->flush;
	struct op_stack stack = flush->stacks.items[at];
	if (stack.key.context >= context_count || refiner->tasks[stack.key.context] == SETTLED)
		return NULL;
	const struct op_frame_key *leaf = &flush->frames.items[stack.key.leaf].key;
	const char *mode = mode_shown(refiner->tasks[stack.key.context],
				      evidence_at(refiner, leaf->image, leaf->offset),
				      refiner->frames[stack.key.leaf]);
	const struct op_count_key key = { leaf->offset, leaf->image, stack.key.context };
	const struct op_count *count = mode ? op_table_find(&flush->counts, &key) : NULL;
	if (!count || count->tally.samples < stack.tally.samples)
		return NULL;

	OP_TRY(change_mode(flush, mode, &stack.key.context));
	if (!op_table_reserve(&flush->stacks, 1)) /* so that both move, or neither */
		return op_error_no_memory();
	OP_TRY(move_count(flush, op_table_id(&flush->counts, count), stack.tally,
			  stack.key.context));
	flush->stacks.items[at].tally = (struct op_tally){ 0 };
	if (flush->log && at < flush->log->stacks.count)
		flush->log->stacks.items[at].context = stack.key.context;
	return op_session_add_stack(flush, &stack);
}

/* What is left of a count after the stacks have moved is judged by its function alone. */
static struct op_error *refine_count(struct refiner *refiner, size_t at, size_t context_count)
{
	const struct op_count count = refiner->flush->counts.items[at];
	uint32_t context = count.key.context;
	if (context >= context_count || refiner->tasks[context] == SETTLED || !count.tally.samples)
		return NULL;
	const enum evidence leaf = evidence_at(refiner, count.key.image, count.key.offset);
	const char *mode = mode_shown(refiner->tasks[context], leaf, leaf);
	if (!mode)
		return NULL;
	OP_TRY(change_mode(refiner->flush, mode, &context));
	OP_TRY(move_count(refiner->flush, at, count.tally, context));
	struct op_sample_log *log = refiner->flush->log;
	if (log && at < log->counts.count)
		log->counts.items[at].context = context;
	return NULL;
}

static struct op_error *refine_entry(struct refiner *refiner, struct op_timed *entry)
{
	if (entry->leaf == OP_NONE || refiner->tasks[entry->context] == SETTLED)
		return NULL;
	const struct op_frame_key *leaf = &refiner->flush->frames.items[entry->leaf].key;
	const enum evidence own = evidence_at(refiner, leaf->image, leaf->offset);
	const char *mode = mode_shown(refiner->tasks[entry->context], own,
				      entry->has_stack ? refiner->frames[entry->leaf] : own);
	return mode ? change_mode(refiner->flush, mode, &entry->context) : NULL;
}

static struct op_error *refine(struct refiner *refiner)
{
	const struct op_session *flush = refiner->flush;
	const size_t contexts = flush->contexts.count;
	for (size_t id = 0; id < contexts; id++)
		refiner->tasks[id] =
			(uint8_t)task_of(&flush->labels, flush->contexts.items[id].key.labels);
	OP_VEC_EACH(stack, &flush->stacks) /* it does not say which counts would move with it */
		if (op_stack_is_folded(stack))
			refiner->tasks[stack->key.context] = SETTLED;
	for (size_t id = 0; id < flush->frames.count; id++) {
		const struct op_frame_key *frame = &flush->frames.items[id].key;
		const enum evidence own = evidence_at(refiner, frame->image, frame->offset);
		const enum evidence outer =
			frame->parent == OP_NONE ? NO_EVIDENCE : refiner->frames[frame->parent];
		refiner->frames[id] = (uint8_t)(own <= IN_IDLE_LOOP ? own : outer);
	}

	for (size_t at = 0, end = flush->stacks.count; at < end; at++)
		OP_TRY(refine_stack(refiner, at, contexts));
	for (size_t at = 0, end = flush->counts.count; at < end; at++)
		OP_TRY(refine_count(refiner, at, contexts));
	OP_VEC_EACH(entry, &flush->timeline.entries)
		OP_TRY(refine_entry(refiner, entry));
	return NULL;
}

struct op_error *op_modes_refine(struct op_session *flush)
{
	OP_LOCAL(refiner) refiner = { .flush = flush,
				      .tasks = calloc(flush->contexts.count + 1, 1),
				      .frames = calloc(flush->frames.count + 1, 1) };
	if (!refiner.tasks || !refiner.frames)
		return op_error_no_memory();
	struct op_error *err = refine(&refiner);
	op_session_drop_empty_rows(flush);
	return err;
}
