#include "libop/names/wait_functions.h"

#include <fnmatch.h>

#define NAMES(...)                \
	(const char *const[])     \
	{                         \
		__VA_ARGS__, NULL \
	}

struct rule {
	struct op_wait_evidence evidence;
	const char *const *patterns;
};

/* Patterns match names without leading underscores, or a suffix such as ".isra.0". The first match
 * counts. */
/* clang-format off */
static const struct rule kernel_rules[] = {
	{ { .kind = OP_WAIT_KIND_CPU, .is_plumbing = true }, NAMES(
		"preempt_schedule*", "cond_resched*", "dynamic_cond_resched", "*irqentry_exit*",
		"*exit_to_user_mode*", "exit_to_usermode_loop", "prepare_exit_to_usermode",
		"syscall_exit_work", "syscall_return_slowpath", "retint_*", "int_careful",
		"sysret_careful", "do_notify_resume", "do_work_pending", "work_pending",
		"slow_work_pending", "work_resched", "ret_to_user*", "arm64_preempt_schedule_irq",
		"svc_preempt", "resume_kernel", "resume_userspace") },
	{ { .kind = OP_WAIT_KIND_DISK, .is_plumbing = true }, NAMES(
		"io_schedule*", "bit_wait_io*", "wait_for_common_io", "wait_for_completion_io*") },
	{ { .is_plumbing = true }, NAMES(
		"schedule", "schedule_timeout*", "schedule_hrtimeout*", "schedule_preempt_disabled",
		"schedule_rtlock", "schedule_user", "rt_mutex_schedule", "context_switch",
		"prepare_task_switch", "finish_task_switch", "switch_to", "perf_trace_*",
		"do_perf_trace_*", "perf_tp_event", "perf_sw_event*", "perf_swevent_*",
		"perf_event_task_sched_out", "traceiter_*", "trace_sched_*", "bpf_trace_run*",
		"asm_sysvec_*", "sysvec_*", "asm_common_interrupt", "common_interrupt",
		"*apic_timer_interrupt", "reschedule_interrupt", "ret_from_intr", "ret_from_irq",
		"el[01]*_irq*", "el[01]_interrupt", "irq_svc", "irq_usr", "do_syscall_*",
		"do_fast_syscall_32", "entry_SYS*", "asm_exc_*", "exc_*", "el0_*", "el0t_*",
		"ret_fast_syscall", "ret_from_fork*", "wait_for_common", "do_wait_for_common",
		"wait_for_completion*", "wait_woken", "bit_wait", "wait_on_bit*",
		"out_of_line_wait_on_bit*") },
	{ { .kind = OP_WAIT_KIND_CPU }, NAMES("*sched_yield", "yield") },
	{ { .kind = OP_WAIT_KIND_LOCK }, NAMES(
		"futex_*", "do_futex", "*sys_futex*", "mutex_lock*", "ww_mutex_lock*", "rt_mutex_*",
		"rt_spin_lock*", "rtlock_*", "rwsem_*", "rwbase_*", "percpu_rwsem_wait",
		"percpu_down_*", "down", "down_*", "ldsem_down_*", "lock_sock*", "*semtimedop*",
		"*sys_semop", "*sys_flock", "*locks_lock_*_wait", "flock_lock_*_wait",
		"posix_lock_*_wait", "fcntl_setlk*", "do_lock_file_wait") },
	{ { .kind = OP_WAIT_KIND_DISK }, NAMES(
		"folio_wait_*", "folio_lock*", "wait_on_page_*", "lock_page*", "sleep_on_page*",
		"wait_on_buffer", "lock_buffer", "submit_bio_wait", "blk_io_schedule",
		"blk_mq_get_tag", "blk_execute_rq", "rq_qos_wait", "balance_dirty_pages*",
		"jbd2_log_wait_commit", "jbd2_journal_commit_transaction", "wait_transaction_locked",
		"vfs_fsync*", "do_fsync", "*_sync_file", "*sys_fsync", "*sys_fdatasync", "*sys_sync",
		"*sys_syncfs", "*sys_msync", "wb_wait_for_completion", "filemap_*", "handle_mm_fault",
		"handle_userfault", "do_swap_page", "migration_entry_wait*", "reclaim_throttle",
		"congestion_wait", "try_to_free_pages", "mem_cgroup_handle_over_high", "xlog_wait*",
		"rpc_wait_bit_killable", "request_wait_answer", "mmc_wait_for_req*", "read_events",
		"nand_wait*") },
	{ { .kind = OP_WAIT_KIND_SLEEP }, NAMES(
		"do_nanosleep", "hrtimer_nanosleep*", "*sys_*nanosleep*", "msleep*", "usleep_range*",
		"ep_poll", "*epoll_wait", "*epoll_pwait*", "poll_schedule_timeout", "do_poll",
		"do_sys_poll", "do_select", "*pipe_read", "*pipe_write", "pipe_wait*",
		"wait_for_partner", "do_wait", "kernel_wait*", "*sigsuspend", "*sigtimedwait",
		"*sys_pause", "do_signal_stop", "ptrace_stop", "do_freezer_trap", "refrigerator",
		"wait_for_vfork_done", "kernel_clone", "do_fork", "sk_wait_data", "sk_stream_wait_*",
		"skb_wait_for_more_packets", "sock_alloc_send_pskb", "inet_csk_accept",
		"inet_stream_connect", "unix_stream_*", "unix_wait_for_peer", "n_tty_read",
		"n_tty_write", "eventfd_read", "timerfd_read*", "signalfd_read*", "inotify_read",
		"do_msgrcv", "do_msgsnd", "wq_sleep", "io_cqring_wait", "devkmsg_read", "do_syslog",
		"fuse_dev_do_read", "rcu_gp_*", "synchronize_rcu*", "synchronize_srcu*") },
	{ { .kind = OP_WAIT_KIND_SLEEP, .is_weak = true }, NAMES(
		"worker_thread", "rescuer_thread", "smpboot_thread_fn", "kthreadd", "kthread",
		"kthread_worker_fn", "irq_thread", "kswapd", "kcompactd", "kjournald2") },
};

static const struct rule user_rules[] = {
	{ { .kind = OP_WAIT_KIND_CPU }, NAMES("sched_yield") },
	{ { .kind = OP_WAIT_KIND_LOCK }, NAMES(
		"*futex*", "lll_*", "pthread_mutex_*lock*", "pthread_rwlock_*lock*",
		"pthread_cond_*wait*", "pthread_join", "pthread_clockjoin*", "pthread_barrier_wait",
		"*sem_*wait*", "semop", "semtimedop", "flock", "lockf*") },
	{ { .kind = OP_WAIT_KIND_DISK }, NAMES(
		"fsync", "fdatasync", "sync", "syncfs", "msync", "sync_file_range") },
	{ { .kind = OP_WAIT_KIND_SLEEP }, NAMES(
		"*nanosleep*", "sleep", "usleep", "pause", "epoll_*wait*", "poll", "ppoll*", "select*",
		"pselect*", "accept", "accept4", "connect", "recv", "recvfrom", "recvmsg", "recvmmsg",
		"send", "sendto", "sendmsg", "wait", "wait[34]", "waitpid", "waitid", "sigsuspend",
		"sigwait*", "sigtimedwait*", "msgrcv", "mq_*receive") },
};
/* clang-format on */

static struct op_wait_evidence look_up(const struct rule *rules, size_t count, const char *function)
{
	char name[64] = "";
	function += strspn(function, "_");
	memcpy(name, function, OP_MIN(strcspn(function, ".@"), sizeof name - 1));
	for (size_t i = 0; i < count; i++)
		for (const char *const *pattern = rules[i].patterns; *pattern; pattern++)
			if ((**pattern == *name || **pattern == '*') && !fnmatch(*pattern, name, 0))
				return rules[i].evidence;
	return (struct op_wait_evidence){ .kind = OP_WAIT_KIND_UNKNOWN };
}

struct op_wait_evidence op_wait_evidence_of_kernel(const char *function)
{
	return look_up(kernel_rules, OP_COUNT_OF(kernel_rules), function);
}

enum op_wait_kind op_wait_kind_of_user(const char *function)
{
	/* glibc's symbol table has these aliases for many functions. */
	static const char *const prefixes[] = { "GI_", "libc_" };
	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++) {
		function += strspn(function, "_");
		if (!strncmp(function, prefixes[i], strlen(prefixes[i])))
			function += strlen(prefixes[i]);
	}
	return look_up(user_rules, OP_COUNT_OF(user_rules), function).kind;
}
