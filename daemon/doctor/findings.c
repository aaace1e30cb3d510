#include "daemon/doctor/findings.h"

#include "libop/base/escape.h"
#include "libop/base/terminal.h"
#include "libop/base/text.h"

enum {
	GRADE_COLUMNS = 9,
	SUBJECT_COLUMNS = 16,
	LINE_COLUMNS = 80
};

static const struct {
	const char *word;
	const char *colour;
} grades[] = {
	[OP_GRADE_GOOD] = { "ok", OP_COLOUR_GOOD },
	[OP_GRADE_LIMITED] = { "limited", OP_COLOUR_DOUBTFUL },
	[OP_GRADE_MISSING] = { "missing", OP_COLOUR_BAD },
};

/* A command in backquotes counts as one word, so that it can be copied. */
static size_t word_length(const char *text)
{
	size_t length = 0;
	for (bool quoted = false; text[length] && (quoted || text[length] != ' '); length++)
		quoted ^= text[length] == '`';
	return length;
}

static __attribute__((format(printf, 2, 0))) void wrap(struct op_buffer *findings,
						       const char *format, va_list args)
{
	const int margin = GRADE_COLUMNS + SUBJECT_COLUMNS;
	OP_AUTO_FREE char *text = op_text_vformat(format, args);
	OP_LOCAL(op_buffer) safe = { 0 };
	op_escape_text(&safe, text ? text : "");
	findings->failed |= !text || safe.failed;

	size_t used = 0;
	for (const char *word = op_buffer_text(&safe); *word;) {
		const size_t length = word_length(word);
		if (used && used + 1 + length > (size_t)(LINE_COLUMNS - margin)) {
			op_buffer_printf(findings, "\n%*s", margin, "");
			used = 0;
		}
		op_buffer_printf(findings, "%s%.*s", used ? " " : "", (int)length, word);
		used += (used > 0) + length;
		word += length + strspn(word + length, " ");
	}
	op_buffer_u8(findings, '\n');
}

void op_findings_add(struct op_buffer *findings, enum op_grade grade, const char *subject,
		     const char *format, ...)
{
	op_buffer_printf(findings, "%-*s%-*s", GRADE_COLUMNS, grades[grade].word, SUBJECT_COLUMNS,
			 subject);
	va_list args;
	va_start(args, format);
	wrap(findings, format, args);
	va_end(args);
}

void op_findings_add_advice(struct op_buffer *findings, const char *format, ...)
{
	op_buffer_printf(findings, "%*s", GRADE_COLUMNS + SUBJECT_COLUMNS, "-> ");
	va_list args;
	va_start(args, format);
	wrap(findings, format, args);
	va_end(args);
}

void op_findings_add_error(struct op_buffer *findings, const char *subject,
			   const struct op_error *err)
{
	op_findings_add(findings, OP_GRADE_MISSING, subject, "%s", err->cause);
	if (err->remedy)
		op_findings_add_advice(findings, "%s", err->remedy);
}

void op_findings_colour(struct op_buffer *findings)
{
	struct op_buffer coloured = { .failed = findings->failed };
	for (const char *line = op_buffer_text(findings); *line;) {
		for (size_t i = 0; i < OP_COUNT_OF(grades); i++) {
			if (!op_text_starts_with(line, grades[i].word))
				continue;
			op_buffer_printf(&coloured, "%s%s" OP_COLOUR_END, grades[i].colour,
					 grades[i].word);
			line += strlen(grades[i].word);
		}
		size_t length = strcspn(line, "\n");
		length += line[length] == '\n';
		op_buffer_append(&coloured, line, length);
		line += length;
	}
	op_buffer_release(findings);
	*findings = coloured;
}
