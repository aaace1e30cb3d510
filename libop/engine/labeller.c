#include "libop/engine/labeller.h"

#define IDLE_TASK_NAME "swapper"

static void give_number(struct op_sample_labels *labels, uint32_t wanted, enum op_label_key key,
			uint32_t value)
{
	if ((wanted & OP_LABEL_BIT(key)) && value != UINT32_MAX)
		op_sample_labels_set(labels, key, value);
}

static void give_text(struct op_sample_labels *labels, enum op_label_key key, const char *text)
{
	if (text)
		op_sample_labels_set_text(labels, key, text);
}

static const char *mode_of(enum op_cpu_mode mode, const struct op_process *process)
{
	if (mode != OP_MODE_KERNEL)
		return mode == OP_MODE_USER ? OP_MODE_NAME_USER : NULL;
	const bool runs_softirqs = process && !process->program && process->command &&
				   op_text_starts_with(process->command, "ksoftirqd/");
	return runs_softirqs ? OP_MODE_NAME_SOFTIRQ : OP_MODE_NAME_KERNEL;
}

struct op_error *op_labeller_label(struct op_labeller *labeller, const struct op_owner *owner,
				   const struct op_process *process, struct op_sample_labels *out)
{
	struct op_processes *processes = labeller->processes;
	*out = (struct op_sample_labels){ 0 };
	give_number(out, labeller->keys, OP_LABEL_TGID, owner->pid);
	give_number(out, labeller->keys, OP_LABEL_TID, owner->tid);
	give_number(out, labeller->keys, OP_LABEL_CPU, owner->cpu);

	/* The idle task never runs user code, so this is a task of another PID namespace. */
	processes->hides_tasks |= !owner->pid && owner->mode == OP_MODE_USER;
	struct op_thread *thread =
		process ? op_processes_thread(processes, owner->pid, owner->tid) : NULL;
	if (!owner->pid && owner->mode == OP_MODE_KERNEL && !processes->hides_tasks) {
		give_text(out, OP_LABEL_COMMAND, IDLE_TASK_NAME);
		give_text(out, OP_LABEL_THREAD, IDLE_TASK_NAME);
		give_text(out, OP_LABEL_MODE, OP_MODE_NAME_IDLE);
	} else {
		give_text(out, OP_LABEL_COMMAND, process ? process->command : NULL);
		give_text(out, OP_LABEL_THREAD, thread ? thread->name : NULL);
		give_text(out, OP_LABEL_MODE, mode_of(owner->mode, process));
	}

	const char *cgroup;
	OP_TRY(op_cgroups_find(&labeller->cgroups, processes, owner, thread, &cgroup));
	give_text(out, OP_LABEL_CGROUP, cgroup);
	return NULL;
}
