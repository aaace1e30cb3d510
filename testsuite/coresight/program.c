#include "testsuite/coresight/program.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "libop/base/file.h"
#include "libop/elf/identify.h"

struct op_error *program_identify(struct op_image *image, const char *path)
{
	OP_AUTO_FREE char *whole = realpath(path, NULL);
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !whole)
		return op_error_sys(errno, "cannot read %s", path);
	OP_TRY(op_strings_add(&image->paths, whole));
	return op_elf_identify(fd, path, image);
}

/* "ADDRESS SIZE KIND[t][l][a]" */
static struct op_error *add_step(struct program *program, const char *line)
{
	char *rest;
	const uint64_t address = strtoull(line, &rest, 16);
	struct step *step = op_table_put(&program->steps, &address);
	if (!step)
		return op_error_no_memory();
	step->size = (unsigned)strtoul(rest, &rest, 10);
	step->kind = (enum step_kind)rest[1];
	step->thumb = strchr(rest, 't');
	step->links = strchr(rest, 'l');
	step->always = strchr(rest, 'a');
	return NULL;
}

static struct op_error *add_run(struct program *program, const char *line)
{
	const uint64_t address = strtoull(line, NULL, 16);
	const struct step *step = op_table_find(&program->steps, &address);
	return step ? op_vec_push(&program->ran, op_table_id(&program->steps, step))
		    : op_error_new("it ran something that is not in the binary: %s", line);
}

static struct op_error *read_lines(struct program *program, const char *path, const char *suffix,
				   struct op_error *(*add)(struct program *, const char *))
{
	OP_AUTO_FREE char *name = op_text_format("%s.%s", path, suffix);
	OP_AUTO_FCLOSE FILE *file = name ? fopen(name, "re") : NULL;
	if (!file)
		return op_error_sys(errno, "cannot read %s.%s", path, suffix);
	for (char line[64]; fgets(line, sizeof line, file);)
		OP_TRY(add(program, line));
	return NULL;
}

struct op_error *program_load(struct program *program, const char *path)
{
	OP_TRY(program_identify(&program->image, path));
	OP_TRY(read_lines(program, path, "steps", add_step));
	return read_lines(program, path, "ran", add_run);
}

void program_print(const struct program *program)
{
	const char *name = op_text_base_name(program->image.paths.items[0]);
	OP_VEC_EACH(step, &program->steps)
		if (step->traced)
			printf("I %s %" PRIx64 " %" PRIu64 "\n", name, step->key, step->traced);
	OP_VEC_EACH(edge, &program->edges)
		printf("E %s %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", name, edge->key.from,
		       edge->key.to, edge->traced);
}
