#include "pp/profile/options/spec.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "libop/base/escape.h"
#include "libop/base/file.h"
#include "pp/profile/options/values.h"

/* NULL for a bare word, and for a label that users never see. */
static const char *name_of(size_t tag)
{
	static const char *const names[OP_TAG_FIRST_LABEL] = {
		[OP_TAG_IMAGE] = "image",
		[OP_TAG_LIB_IMAGE] = "lib-image",
		[OP_TAG_IMAGE_EXCLUDE] = "image-exclude",
		[OP_TAG_SESSION] = "session",
		[OP_TAG_SESSION_EXCLUDE] = "session-exclude",
		[OP_TAG_ARCHIVE] = "archive",
		[OP_TAG_EVENT] = "event",
		[OP_TAG_COUNT] = "count",
		[OP_TAG_UNIT_MASK] = "unit-mask",
	};
	return tag < OP_TAG_FIRST_LABEL ? names[tag]
					: op_label_types[tag - OP_TAG_FIRST_LABEL].name;
}

static bool is_numeric(size_t tag)
{
	return tag < OP_TAG_FIRST_LABEL ? tag == OP_TAG_COUNT || tag == OP_TAG_UNIT_MASK
					: !op_label_types[tag - OP_TAG_FIRST_LABEL].is_text;
}

void op_profile_spec_release(struct op_profile_spec *spec)
{
	for (size_t tag = 0; tag < OP_TAG_TOTAL; tag++)
		op_strings_release(&spec->values[tag]);
}

void op_profile_specs_release(struct op_profile_specs *specs)
{
	op_profile_spec_release(&specs->spec);
	op_profile_spec_release(&specs->baseline);
}

bool op_profile_spec_is_glob(const char *value)
{
	return strpbrk(value, "*?[");
}

static struct op_error *unknown_tag(const char *word, size_t length)
{
	static const struct {
		const char *tag;
		const char *advice;
	} mistakes[] = {
		{ "comm:", "use command: for a process's name, or thread: for a thread's" },
		{ "pid:", "use tgid: for a process's number, or command: for its name" },
		{ "mark:", "a mark is a time, as in --since=mark:TEXT-2s --until=mark:TEXT" },
	};
	struct op_error *err = op_error_new("\"%.*s:\" is not a tag of a profile specification",
					    (int)length, word);
	for (size_t i = 0; i < OP_COUNT_OF(mistakes); i++)
		if (op_text_starts_with(word, mistakes[i].tag))
			return op_error_suggest(err, "%s", mistakes[i].advice);
	OP_LOCAL(op_buffer) names = { 0 };
	for (size_t tag = OP_TAG_IMAGE; tag < OP_TAG_TOTAL; tag++)
		if (name_of(tag))
			op_buffer_printf(&names, "%s, ", name_of(tag));
	return op_error_suggest(err, "use one of %sor write ./%s for a file",
				op_buffer_text(&names), word);
}

static struct op_error *add_term(struct op_profile_spec *spec, const char *word)
{
	size_t tag = OP_TAG_BINARY;
	const char *list = word;
	const size_t length = strspn(word, "abcdefghijklmnopqrstuvwxyz-");
	if (length && word[length] == ':') {
		for (tag = OP_TAG_IMAGE; tag < OP_TAG_TOTAL; tag++)
			if (name_of(tag) && strlen(name_of(tag)) == length &&
			    !strncmp(name_of(tag), word, length))
				break;
		if (tag == OP_TAG_TOTAL)
			return unknown_tag(word, length);
		list += length + 1;
	}

	struct op_strings *values = &spec->values[tag];
	const size_t before = values->count;
	OP_TRY(op_comma_list_split(list, values));
	if (values->count == before)
		return op_error_suggest(op_error_new("the term \"%s\" has no value", word),
					"give it one, or leave it out");
	for (size_t i = before; tag < OP_TAG_EVENT && i < values->count; i++)
		OP_TRY(op_file_expand_tilde(&values->items[i]));
	for (size_t i = before; is_numeric(tag) && i < values->count; i++) {
		const char *value = values->items[i];
		uint64_t number;
		if (strcmp(value, "all") != 0 && !op_profile_spec_is_glob(value) &&
		    !op_text_to_u64(value, 0, &number))
			return op_error_suggest(
				op_error_new("%s: does not take \"%s\"", name_of(tag), value),
				"give a number, a glob or \"all\"");
	}
	return NULL;
}

static bool is_brace(const char *word)
{
	return !strcmp(word, "{") || !strcmp(word, "}") || !strcmp(word, "{}");
}

struct op_error *op_profile_spec_parse(const struct op_strings *words, struct op_profile_spec *out)
{
	OP_VEC_EACH(word, words) {
		if (is_brace(*word))
			return op_error_suggest(op_error_new("this tool does not compare profiles"),
						"use opreport -l { A } { B }");
		OP_TRY(add_term(out, *word));
	}
	return NULL;
}

static struct op_error *bad_braces(const char *what)
{
	return op_error_suggest(op_error_new("bad differential profile: %s", what),
				"write { A } { B } with each brace as a word of its own, "
				"as in { session:before } { }");
}

/* A tag inside the braces takes the place of the same tag outside them. */
static struct op_error *inherit(struct op_profile_spec *spec, const struct op_profile_spec *common)
{
	for (size_t tag = 0; tag < OP_TAG_TOTAL; tag++) {
		if (spec->values[tag].count)
			continue;
		OP_VEC_EACH(value, &common->values[tag])
			OP_TRY(op_strings_add(&spec->values[tag], *value));
	}
	return NULL;
}

struct op_error *op_profile_specs_parse(const struct op_strings *words,
					struct op_profile_specs *out)
{
	OP_LOCAL(op_profile_spec) common = { 0 };
	struct op_profile_spec *open = NULL;
	size_t groups = 0;
	bool has_baseline = false;
	OP_VEC_EACH(item, words) {
		const char *word = *item;
		if (!is_brace(word)) {
			if (word[0] == '{' && strchr(word, ':'))
				return bad_braces("a brace is joined to a term");
			has_baseline |= open == &out->baseline;
			OP_TRY(add_term(open ? open : &common, word));
		} else if (word[0] == '}') {
			if (!open)
				return bad_braces("\"}\" closes nothing");
			open = NULL;
		} else if (open) {
			return bad_braces("braces do not nest");
		} else if (++groups <= 2 && !word[1]) {
			open = groups == 1 ? &out->baseline : &out->spec;
		}
	}
	if (open)
		return bad_braces("\"{\" is not closed");
	if (groups && groups != 2)
		return bad_braces("it takes exactly two profiles");
	if (groups && !has_baseline)
		return bad_braces("the first profile is empty");
	out->differential = groups;
	if (out->differential)
		OP_TRY(inherit(&out->baseline, &common));
	return inherit(&out->spec, &common);
}

bool op_profile_spec_matches(const struct op_profile_spec *spec, enum op_tag tag, const char *text)
{
	const int flags = tag == OP_TAG_EVENT ? FNM_CASEFOLD : 0;
	OP_VEC_EACH(value, &spec->values[tag])
		if (!strcmp(*value, text) || !fnmatch(*value, text, flags))
			return true;
	return false;
}

bool op_profile_spec_allows_number(const struct op_profile_spec *spec, enum op_tag tag, bool known,
				   uint64_t number)
{
	OP_VEC_EACH(value, &spec->values[tag]) {
		uint64_t wanted;
		if (!strcmp(*value, "all") || !strcmp(*value, "*") ||
		    (known && op_text_to_u64(*value, 0, &wanted) && wanted == number))
			return true;
	}
	if (!spec->values[tag].count || !known)
		return !spec->values[tag].count;

	char decimal[24];
	char hex[24];
	OP_SET_TEXT(decimal, "%" PRIu64, number);
	OP_SET_TEXT(hex, "0x%02" PRIx64, number);
	return op_profile_spec_matches(spec, tag, decimal) ||
	       (tag == OP_TAG_UNIT_MASK && op_profile_spec_matches(spec, tag, hex));
}

static void show_name(const char *name, struct op_buffer *out)
{
	op_escape_text(out, *name ? name : OP_NAME_EMPTY);
}

/* Reports and systemd both write \xNN in names, so there a backslash is not taken for a quote,
 * unless the pattern quotes backslashes. */
static bool matches_name(const char *pattern, const char *name)
{
	const int flags = strstr(pattern, "\\x") && !strstr(pattern, "\\\\") ? FNM_NOESCAPE : 0;
	return !strcmp(pattern, name) || !fnmatch(pattern, name, flags);
}

/* The kernel keeps only the start of a long name, so the whole name matches that. */
static bool is_cut_from(uint32_t key, const char *name, const char *whole)
{
	enum {
		KERNEL_NAME_BYTES = 15
	};
	return (key == OP_LABEL_COMMAND || key == OP_LABEL_THREAD) &&
	       strlen(name) == KERNEL_NAME_BYTES && op_text_starts_with(whole, name);
}

/* Only "*" matches a name that is missing, which is NULL. */
static bool allows_name(const struct op_strings *patterns, uint32_t key, const char *name)
{
	if (!name)
		return op_strings_contain(patterns, "*");
	OP_LOCAL(op_buffer) shown = { 0 };
	show_name(name, &shown);
	const bool differs = strcmp(name, op_buffer_text(&shown)) != 0;
	OP_VEC_EACH(pattern, patterns)
		if (matches_name(*pattern, name) || is_cut_from(key, name, *pattern) ||
		    (differs && matches_name(*pattern, op_buffer_text(&shown))))
			return true;
	return false;
}

uint32_t op_profile_spec_refused_labels(const struct op_profile_spec *spec,
					const struct op_labels *labels, uint32_t set)
{
	uint32_t refused = 0;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++) {
		const enum op_tag tag = OP_TAG_OF_LABEL(key);
		struct op_label label = { 0 };
		if (!spec->values[tag].count)
			continue;
		const bool known = op_labels_find(labels, set, key, &label);
		if (op_label_types[key].is_text
			    ? !allows_name(&spec->values[tag], key, label.text)
			    : !op_profile_spec_allows_number(spec, tag, known, label.number))
			refused |= OP_LABEL_BIT(key);
	}
	return refused;
}

void op_profile_spec_write_term(const struct op_label *name, struct op_buffer *out)
{
	OP_LOCAL(op_buffer) shown = { 0 };
	OP_LOCAL(op_buffer) pattern = { 0 };
	show_name(name->text, &shown);
	op_escape_glob(&pattern, op_buffer_text(&shown));
	op_buffer_printf(out, "%s:", op_label_types[name->key].name);
	for (const char *at = op_buffer_text(&pattern); *at; at++)
		op_buffer_printf(out, "%s%c", *at == ',' ? "\\" : "", *at);
	out->failed |= shown.failed || pattern.failed;
}
