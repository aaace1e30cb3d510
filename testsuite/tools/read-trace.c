/* read-trace MODE INSTRUCTIONS: what a program really ran, from the log on standard input of
 *
 *	qemu-ARCH -singlestep -d page,exec,nochain
 *
 * INSTRUCTIONS is a file of hex numbers, one a line: the link-time address of the binary's first
 * executable segment, and then that of each instruction, in order, with the word "always" if it
 * branches even to the next one. It comes from objdump, so that no decoder of ours has a say.
 * The modes print, for add_recording or for comparing:
 *
 *	addresses	each instruction as it ran, or "-" for one outside the binary
 *	branches	every taken branch and its run
 *	NUMBER		a sample after about that many instructions */
#include <errno.h>
#include <inttypes.h>

#include "libop/base/cli.h"
#include "libop/base/file.h"
#include "libop/base/table.h"

#define ELSEWHERE UINT64_MAX

struct step {
	uint64_t key;
	uint64_t next; /* in the binary */
	bool always_branches;
};

struct triple {
	struct triple_key {
		uint64_t from, to, run_end;
	} key;
	uint64_t count;
};

struct reader {
	const char *mode;
	uint64_t period;
	unsigned seed;
	uint64_t first_vaddr;
	OP_TABLE(struct step) steps;
	OP_TABLE(struct triple) triples;
	struct triple_key open; /* its run has got as far as run_end */
};

static void reader_release(struct reader *reader)
{
	op_table_release(&reader->steps);
	op_table_release(&reader->triples);
}

static struct op_error *read_instructions(struct reader *reader, const char *path)
{
	OP_AUTO_FCLOSE FILE *file = fopen(path, "re");
	char line[64];
	if (!file || !fgets(line, sizeof line, file))
		return op_error_sys(errno, "cannot read %s", path);
	reader->first_vaddr = strtoull(line, NULL, 16);
	while (fgets(line, sizeof line, file)) {
		const uint64_t vaddr = strtoull(line, NULL, 16);
		if (reader->steps.count)
			reader->steps.items[reader->steps.count - 1].next = vaddr;
		struct step *step = op_table_put(&reader->steps, &vaddr);
		if (!step)
			return op_error_no_memory();
		step->always_branches = strstr(line, "always");
	}
	return NULL;
}

/* A repeated string instruction is logged once for each turn. */
static struct op_error *follow(struct reader *reader, uint64_t vaddr)
{
	struct triple_key *open = &reader->open;
	const struct step *last = op_table_find(&reader->steps, &open->run_end);
	if (vaddr == open->run_end || (last && vaddr == last->next && !last->always_branches)) {
		open->run_end = vaddr;
		return NULL;
	}
	struct triple *triple = op_table_put(&reader->triples, open);
	if (!triple)
		return op_error_no_memory();
	triple->count++;
	*open = (struct triple_key){ open->run_end, vaddr, vaddr };
	return NULL;
}

static void print_address(uint64_t vaddr, char after)
{
	if (vaddr == ELSEWHERE)
		printf("-%c", after);
	else
		printf("%" PRIx64 "%c", vaddr, after);
}

static struct op_error *on_instruction(struct reader *reader, uint64_t vaddr)
{
	if (!op_table_find(&reader->steps, &vaddr))
		vaddr = ELSEWHERE;
	if (!strcmp(reader->mode, "branches"))
		return follow(reader, vaddr);
	if (!reader->period) {
		print_address(vaddr, '\n');
	} else if ((unsigned)rand_r(&reader->seed) % reader->period == 0) {
		printf("S ");
		print_address(vaddr, ' ');
		printf("1\n");
	}
	return NULL;
}

static struct op_error *run(const char *mode, const char *instructions)
{
	OP_LOCAL(reader) reader = { .mode = mode, .open = { ELSEWHERE, ELSEWHERE, ELSEWHERE } };
	(void)op_text_to_u64(mode, 10, &reader.period);
	OP_TRY(read_instructions(&reader, instructions));

	/* "Trace 0: 0x7f3a [00000000/0000000000401000/1040c0b3/00000201] main" */
	uint64_t bias = 0;
	char line[1024];
	while (fgets(line, sizeof line, stdin)) {
		const char *slash = strchr(line, '/');
		if (op_text_starts_with(line, "start_code"))
			bias = strtoull(line + strlen("start_code"), NULL, 16) - reader.first_vaddr;
		else if (op_text_starts_with(line, "Trace ") && slash)
			OP_TRY(on_instruction(&reader, strtoull(slash + 1, NULL, 16) - bias));
	}
	reader.open.run_end = ELSEWHERE;
	OP_TRY(follow(&reader, 0));
	OP_VEC_EACH(triple, &reader.triples) {
		if (triple->key.from == ELSEWHERE && triple->key.to == ELSEWHERE)
			continue;
		printf("T ");
		print_address(triple->key.from, ' ');
		print_address(triple->key.to, ' ');
		print_address(triple->key.run_end, ' ');
		printf("%" PRIu64 "\n", triple->count);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	return op_cli_finish("read-trace", argc == 3 ? run(argv[1], argv[2])
						     : op_error_new("usage: read-trace MODE FILE"));
}
