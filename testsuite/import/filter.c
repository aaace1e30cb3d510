/* filter: spends CPU time in a BPF program, which filters a pair of sockets of its own. Exits with
 * 77 if the kernel does not load it. */
#include <linux/bpf.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

enum {
	STEPS = 4000
};

int main(void)
{
	static struct bpf_insn program[STEPS + 3];
	program[0] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 7 };
	for (int i = 1; i <= STEPS; i++)
		program[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 77 };
	program[STEPS + 1] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K }; /* drop it */
	program[STEPS + 2] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	static union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
				       .insn_cnt = STEPS + 3,
				       .prog_name = "multiply" };
	load.insns = (uintptr_t)program;
	load.license = (uintptr_t) "GPL";
	const int fd = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load);
	int pair[2];
	if (fd < 0 || socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) ||
	    setsockopt(pair[0], SOL_SOCKET, SO_ATTACH_BPF, &fd, sizeof fd))
		return 77;
	for (const double end_ms = thread_cpu_ms() + 30; thread_cpu_ms() < end_ms;)
		if (write(pair[1], "", 1) < 0)
			return 1;
	return 0;
}
