/* Loads a BPF program of two functions, attached to nothing, and has the kernel run it for 300 ms.
 * It prints the kernel's names for them, and runs any shell commands that it is given: one before,
 * and one after. */
#include <linux/bpf.h>
#include <linux/btf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

enum {
	STEPS = 2000,
	SECOND = STEPS + 4, /* where the second function starts */
};

static int load_types(void)
{
	static const char names[] = "\0int\0outer_with_a_long_name\0inner";
	const __u32 types[] = {
		1,  BTF_KIND_INT << 24,        4, 32, /* 1: int */
		0,  BTF_KIND_FUNC_PROTO << 24, 1,     /* 2: a function that gives one */
		5,  BTF_KIND_FUNC << 24,       2,     /* 3 */
		28, BTF_KIND_FUNC << 24,       2,     /* 4 */
	};
	const struct btf_header header = { BTF_MAGIC,     1,           0,
					   sizeof header, 0,           sizeof types,
					   sizeof types,  sizeof names };
	char bytes[sizeof header + sizeof types + sizeof names];
	memcpy(bytes, &header, sizeof header);
	memcpy(bytes + sizeof header, types, sizeof types);
	memcpy(bytes + sizeof header + sizeof types, names, sizeof names);
	static union bpf_attr attr;
	attr.btf = (unsigned long)bytes;
	attr.btf_size = sizeof bytes;
	return (int)syscall(SYS_bpf, BPF_BTF_LOAD, &attr, sizeof attr);
}

static int load_program(void)
{
	static struct bpf_insn code[SECOND + STEPS + 2];
	for (size_t i = 0; i < sizeof code / sizeof *code; i++)
		code[i] = (struct bpf_insn){ BPF_ALU64 | BPF_MUL | BPF_K, 0, 0, 0, 7 };
	code[0] = code[SECOND] =
		(struct bpf_insn){ BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, getpid() };
	code[SECOND - 2] = (struct bpf_insn){ BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 1 };
	code[SECOND - 1] = code[SECOND + STEPS + 1] =
		(struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	const struct bpf_func_info functions[] = { { 0, 3 }, { SECOND, 4 } };
	static union bpf_attr attr;
	attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	attr.insns = (unsigned long)code;
	attr.insn_cnt = sizeof code / sizeof *code;
	attr.license = (unsigned long)"";
	attr.prog_btf_fd = (__u32)load_types();
	attr.func_info = (unsigned long)functions;
	attr.func_info_rec_size = sizeof *functions;
	attr.func_info_cnt = 2;
	return (int)syscall(SYS_bpf, BPF_PROG_LOAD, &attr, sizeof attr);
}

static int shell(const char *command)
{
	return system(command); /* NOLINT(cert-env33-c) */
}

int main(int argc, char **argv)
{
	const int fd = load_program();
	if (fd < 0)
		return 77;
	if (shell("grep -oE 'bpf_prog_[0-9a-f]+_(inner|outer_with_a_long_name)' /proc/kallsyms"))
		return 77;
	if (argc > 1 && shell(argv[1]))
		return 1;
	const char packet[64] = { 0 };
	for (const double end = thread_cpu_ms() + 300; thread_cpu_ms() < end;) {
		static union bpf_attr attr;
		memset(&attr, 0, sizeof attr);
		attr.test.prog_fd = (__u32)fd;
		attr.test.data_in = (unsigned long)packet;
		attr.test.data_size_in = sizeof packet;
		attr.test.repeat = 1000;
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof attr))
			return 1;
	}
	return argc > 2 && shell(argv[2]);
}
