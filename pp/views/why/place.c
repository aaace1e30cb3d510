#include "pp/views/why/place.h"

#include <fnmatch.h>

#include "libop/names/wait_functions.h"

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum {
	INNER_FUNCTIONS = 10, /* of user code: those further out say nothing about a wait */
	MOST_NAME_BYTES = 60,
	FEWEST_PRINTED = 2,

	/* Signs that only this file needs. */
	CONDITION = 1 << 16,
	BACKLOG = 1 << 17,
	IN_SENDER = 1 << 18,
	STREAM = 1 << 19,
};

struct rule {
	uint32_t sign;
	const char *const *patterns;
};

/* clang-format off */
static const struct rule kernel_rules[] = {
	{ OP_PLACE_MUTEX, NAMES("*mutex_lock*", "rt_mutex_slowlock*", "rwsem_down_*", "futex_lock_pi",
				"*locks_lock_*_wait", "fcntl_setlk*", "*sys_flock") },
	{ OP_PLACE_SHARED_LOCK, NAMES("rwsem_down_read*", "*locks_lock_*_wait", "fcntl_setlk*") },
	{ OP_PLACE_RESTING, NAMES("ep_poll", "*epoll_wait", "do_poll", "do_sys_poll", "do_select",
				  "*worker_thread", "smpboot_thread_fn") },
	{ OP_PLACE_FULL_PIPE, NAMES("*pipe_write", "pipe_wait_writable") },
	{ OP_PLACE_FULL_SOCKET, NAMES("sk_stream_wait_memory", "sock_alloc_send_pskb",
				      "unix_wait_for_peer") },
	{ STREAM, NAMES("*pipe_read", "n_tty_read", "n_tty_write") },
	{ OP_PLACE_CHILD, NAMES("do_wait", "kernel_wait*", "wait_for_vfork_done") },
	{ OP_PLACE_TIMER, NAMES("hrtimer_wakeup", "process_timeout", "*hrtimer_run_queues",
				"call_timer_fn") },
	{ OP_PLACE_DISK, NAMES("bio_endio", "blk_update_request", "blk_mq_*", "blk_done_softirq",
			       "*_end_writeback*", "end_buffer_*", "*_end_io", "*_end_bio") },
	{ OP_PLACE_NETWORK, NAMES("net_rx_action", "sock_def_readable", "tcp_v[46]_rcv") },
	{ BACKLOG, NAMES("process_backlog") },
	{ IN_SENDER, NAMES("*local_bh_enable*", "netif_rx_ni") },
	{ OP_PLACE_SIGNAL, NAMES("complete_signal", "signal_wake_up*", "zap_other_threads",
				 "zap_process", "*sys_exit_group") },
};

static const struct rule user_rules[] = {
	{ OP_PLACE_MUTEX, NAMES("*pthread_mutex_*lock*", "*pthread_rwlock_*lock*", "*lll_lock_wait*",
				"ObjectMonitor::[Ee]nter*", "*::lock_contended*",
				"flock", "__flock", "lockf", "lockf64") },
	{ OP_PLACE_LOCK_NAME, NAMES("Lock[A-Z]*", "*[a-zW]Lock*", "*::[Ll]ock*", "*acquire_lock*",
				    "lock_*", "*_lock") },
	{ OP_PLACE_SHARED_LOCK, NAMES("*rwlock*", "*[Ss]hared*", "flock", "__flock", "lockf",
				      "lockf64") },
	{ CONDITION | OP_PLACE_RESTING, NAMES("*pthread_cond_*wait*") },
	{ STREAM, NAMES("*Std*Lock*") },
	{ OP_PLACE_CHILD, NAMES("*pthread_*join*", "wait[34]", "waitpid", "waitid", "__*wait[34]") },
};
/* clang-format on */

void op_places_release(struct op_places *places)
{
	op_table_release(&places->known);
	op_vec_release(&places->shown);
}

static bool is_in_kernel(const struct op_profile *profile, uint32_t function)
{
	const enum op_image_kind kind =
		op_profile_image(profile, op_profile_function(profile, function)->key.image)->kind;
	return kind == OP_IMAGE_KERNEL || kind == OP_IMAGE_MODULE;
}

static bool has_name(const struct op_profile *profile, uint32_t function)
{
	return op_profile_function(profile, function)->key.kind == OP_FUNCTION_SYMBOL;
}

static uint32_t signs_of(const struct rule *rules, size_t count, const char *function)
{
	char name[128]; /* without its parameters, or a suffix such as ".isra.0" */
	OP_SET_TEXT(name, "%.*s", (int)OP_MIN(strcspn(function, "(.@"), sizeof name - 1), function);
	uint32_t signs = 0;
	for (size_t i = 0; i < count; i++)
		for (const char *const *pattern = rules[i].patterns; *pattern; pattern++)
			signs |= fnmatch(*pattern, name, 0) ? 0 : rules[i].sign;
	return signs;
}

struct op_error *op_place_read(struct op_places *places, uint32_t leaf, struct op_wait_place *out)
{
	const struct op_wait_place *known = op_table_find(&places->known, &leaf);
	if (known) {
		*out = *known;
		return NULL;
	}
	struct op_profile *profile = places->profile;
	OP_LOCAL(op_ids) functions = { 0 };
	OP_TRY(op_profile_frame_functions(profile, leaf, false, &functions));
	struct op_wait_place place = { .key = leaf };
	for (size_t inner = 0; functions.count && inner < INNER_FUNCTIONS;) {
		const uint32_t function = functions.items[--functions.count];
		const bool in_kernel = is_in_kernel(profile, function);
		inner += !in_kernel;
		if (!has_name(profile, function))
			continue;
		const char *name = op_profile_function_name(profile, function);
		place.signs |= in_kernel ? signs_of(kernel_rules, OP_COUNT_OF(kernel_rules), name)
					 : signs_of(user_rules, OP_COUNT_OF(user_rules), name);
		if (!in_kernel && !place.kind)
			place.kind = op_wait_kind_of_user(name);
	}
	/* A function that is named for a lock may hold it, as Rust's StdoutLock does. */
	if (place.signs &
	    (CONDITION | STREAM | OP_PLACE_FULL_PIPE | OP_PLACE_FULL_SOCKET | OP_PLACE_CHILD))
		place.signs &= ~(uint32_t)OP_PLACE_LOCK_NAME;
	if ((place.signs & BACKLOG) && (place.signs & IN_SENDER) &&
	    !(place.signs & (OP_PLACE_TIMER | OP_PLACE_DISK)))
		place.signs |= OP_PLACE_LOOPBACK;
	struct op_wait_place *row = op_table_put(&places->known, &leaf);
	if (!row)
		return op_error_no_memory();
	*out = *row = place;
	return NULL;
}

static bool has_name_like(struct op_profile *profile, uint32_t function,
			  const char *const *patterns)
{
	for (; has_name(profile, function) && *patterns; patterns++)
		if (!fnmatch(*patterns, op_profile_function_name(profile, function), 0))
			return true;
	return false;
}

static const char *image_of(const struct op_profile *profile, uint32_t function)
{
	return op_profile_image_name(profile, op_profile_function(profile, function)->key.image,
				     false);
}

static bool is_in_libc(const struct op_profile *profile, uint32_t function)
{
	const char *image = image_of(profile, function);
	return !fnmatch("libc[.-]*", image, 0) || !fnmatch("libpthread[.-]*", image, 0) ||
	       !fnmatch("ld-musl-*", image, 0);
}

/* From all of a stack's functions, outermost first, to those worth reading, innermost first. */
static struct op_error *choose_functions(struct op_profile *profile, const struct op_ids *all,
					 struct op_ids *chosen)
{
	const uint32_t *functions = all->items;
	size_t count = all->count;
	uint32_t call = OP_NONE;
	for (; count && is_in_kernel(profile, functions[count - 1]); count--) {
		const uint32_t function = functions[count - 1];
		if (has_name_like(profile, function,
				  NAMES("do_syscall_*", "entry_SYSCALL*", "el0*")))
			continue;
		if (!chosen->count &&
		    !op_wait_evidence_of_kernel(op_profile_function_name(profile, function))
			     .is_plumbing)
			OP_TRY(op_vec_push(chosen, function));
		else if (call == OP_NONE &&
			 has_name_like(profile, function, NAMES("__*_sys_*", "[Ss]y[Ss]_*")))
			call = function;
	}
	/* Below a system call, only the function of the C library that the program called. */
	while (count < all->count && count > 1 && is_in_libc(profile, functions[count - 1]) &&
	       is_in_libc(profile, functions[count - 2]) && has_name(profile, functions[count - 2]))
		count--;
	if (call != OP_NONE && !(count && has_name(profile, functions[count - 1])))
		OP_TRY(op_vec_push(chosen, call));
	for (; count; count--) {
		const uint32_t function = functions[count - 1];
		if (has_name_like(profile, function, NAMES("__libc_start_*", "start_thread")))
			break;
		if ((!chosen->count || function != chosen->items[chosen->count - 1]) &&
		    strcmp(image_of(profile, function), OP_NAME_NO_STACK) != 0)
			OP_TRY(op_vec_push(chosen, function));
	}
	return NULL;
}

/* Without its parameters. Code with no name is "[image]". */
static void print_function(struct op_profile *profile, uint32_t function, struct op_buffer *out)
{
	if (!has_name(profile, function)) {
		const char *image = image_of(profile, function);
		const int length = (int)strcspn(image, " ");
		op_buffer_printf(out, *image == '[' ? "%.*s" : "[%.*s]", length, image);
		return;
	}
	const char *name = op_profile_function_name(profile, function);
	const char *parameters = *name ? strchr(name + 1, '(') : NULL;
	size_t length =
		parameters && parameters[-1] != '.' ? (size_t)(parameters - name) : strlen(name);
	const bool cut = length > MOST_NAME_BYTES;
	if (cut)
		for (length = MOST_NAME_BYTES; length && (name[length] & 0xc0) == 0x80;)
			length--;
	op_buffer_printf(out, "%.*s%s", (int)length, name, cut ? "..." : "");
}

struct op_error *op_place_print(struct op_places *places, uint32_t leaf, size_t room,
				struct op_buffer *out)
{
	OP_LOCAL(op_ids) all = { 0 };
	OP_LOCAL(op_ids) chosen = { 0 };
	OP_TRY(op_profile_frame_functions(places->profile, leaf, false, &all));
	OP_TRY(choose_functions(places->profile, &all, &chosen));
	const size_t start = out->size;
	for (size_t at = 0; at < chosen.count; at++) {
		const size_t before = out->size;
		op_buffer_printf(out, "%s", at ? " < " : "");
		print_function(places->profile, chosen.items[at], out);
		if (at >= FEWEST_PRINTED && out->size - start > room) {
			op_buffer_truncate(out, before);
			break;
		}
		OP_TRY(op_vec_push(&places->shown, chosen.items[at]));
	}
	return op_buffer_check(out);
}
