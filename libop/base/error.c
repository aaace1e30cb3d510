#include "libop/base/error.h"

#include <errno.h>
#include <string.h>

#include "libop/base/text.h"

static char no_memory_cause[] = "out of memory";
static struct op_error no_memory = { .errnum = ENOMEM, .cause = no_memory_cause };

struct op_error *op_error_no_memory(void)
{
	return &no_memory;
}

/* Takes the cause, which is NULL if it could not be made. */
static struct op_error *error_with(int errnum, char *cause)
{
	struct op_error *err = cause ? malloc(sizeof *err) : NULL;
	if (!err) {
		free(cause);
		return &no_memory;
	}
	*err = (struct op_error){ .errnum = errnum, .cause = cause };
	return err;
}

struct op_error *op_error_new(const char *format, ...)
{
	return error_with(0, OP_FORMAT_ARGUMENTS(format));
}

struct op_error *op_error_sys(int errnum, const char *format, ...)
{
	OP_AUTO_FREE char *what = OP_FORMAT_ARGUMENTS(format);
	return error_with(errnum, what ? op_text_format("%s: %s", what, strerror(errnum)) : NULL);
}

struct op_error *op_error_suggest(struct op_error *err, const char *format, ...)
{
	if (err == &no_memory)
		return err;
	char *remedy = OP_FORMAT_ARGUMENTS(format);
	free(err->remedy);
	err->remedy = remedy;
	return err;
}

struct op_error *op_error_within(struct op_error *err, const char *format, ...)
{
	if (!err || err == &no_memory)
		return err;
	OP_AUTO_FREE char *context = OP_FORMAT_ARGUMENTS(format);
	char *cause = context ? op_text_format("%s: %s", context, err->cause) : NULL;
	if (cause) {
		free(err->cause);
		err->cause = cause;
	}
	return err;
}

struct op_error *op_error_copy(const struct op_error *err)
{
	if (!err)
		return NULL;
	struct op_error *copy = op_error_new("%s", err->cause);
	if (copy != op_error_no_memory())
		copy->errnum = err->errnum;
	return err->remedy ? op_error_suggest(copy, "%s", err->remedy) : copy;
}

void op_error_free(struct op_error *err)
{
	if (!err || err == &no_memory)
		return;
	free(err->cause);
	free(err->remedy);
	free(err);
}
