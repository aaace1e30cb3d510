#include "pp/symbols/demangle.h"

#include <bfd.h>
#include <ctype.h>

#include "libop/base/text.h"
#include "libop/base/thread.h"
#include "pp/symbols/llvm_demangle.h"

/* DMGL_PARAMS | DMGL_ANSI, from a header that libbfd does not install. */
enum {
	WITH_PARAMETERS = 1 | 2
};

enum {
	MOST_NAME_BYTES = 256 << 10,
	STACK_BYTES_PER_CHARACTER = 1024,
	LEAST_STACK_BYTES = 256 << 10,
};

struct op_error *op_demangling_parse(const char *text, enum op_demangling *out)
{
	static const char *const names[] = {
		[OP_DEMANGLE_NORMAL] = "normal",
		[OP_DEMANGLE_NONE] = "none",
		[OP_DEMANGLE_SMART] = "smart",
	};
	for (size_t i = 0; i < OP_COUNT_OF(names); i++) {
		if (!strcmp(text, names[i])) {
			*out = (enum op_demangling)i;
			return NULL;
		}
	}
	return op_error_suggest(op_error_new("'%s' is not a way to demangle", text),
				"use --demangle=none, normal or smart");
}

/* Replaces the first `size` characters with something no longer. */
static void shorten(char *at, size_t size, const char *with)
{
	const char *rest = at + size;
	while (*with)
		*at++ = *with++;
	memmove(at, rest, strlen(rest) + 1);
}

static void shorten_all(char *text, const char *long_form, const char *short_form)
{
	for (char *at = text; (at = strstr(at, long_form));) {
		const bool inside_a_word = at > text && isalpha((unsigned char)*at) &&
					   (isalnum((unsigned char)at[-1]) || at[-1] == '_');
		if (inside_a_word)
			at++;
		else
			shorten(at, strlen(long_form), short_form);
	}
}

/* The '>' that closes the template arguments that start at `open`, or NULL. */
static char *closing_bracket(char *open)
{
	size_t depth = 0;
	for (char *at = open; *at; at++)
		if (*at == '<')
			depth++;
		else if (*at == '>' && !--depth)
			return at;
	return NULL;
}

/* Drops one of the library's usual defaults where it is the last argument of a template. */
static bool drop_default_argument(char *text)
{
	static const char *const defaults[] = {
		", std::allocator<", ", std::char_traits<", ", std::less<",
		", std::hash<",      ", std::equal_to<",    ", std::default_delete<",
	};
	bool dropped = false;
	for (size_t i = 0; i < OP_COUNT_OF(defaults); i++) {
		for (char *at = text; (at = strstr(at, defaults[i]));) {
			const char *close = closing_bracket(strchr(at, '<'));
			const bool spaced = close && close[1] == ' '; /* as by libbfd, not LLVM */
			if (!close || close[1 + spaced] != '>') {
				at++;
				continue;
			}
			shorten(at, (size_t)(close + 1 + spaced - at),
				spaced && at > text && at[-1] == '>' ? " " : "");
			dropped = true;
		}
	}
	return dropped;
}

static void simplify(char *text)
{
	static const char *const abbreviations[][2] = {
		{ "std::basic_string<char>", "std::string" },
		{ "std::basic_string<wchar_t>", "std::wstring" },
		{ "std::basic_string_view<char>", "std::string_view" },
		{ "std::basic_ostream<char>", "std::ostream" },
		{ "std::basic_istream<char>", "std::istream" },
		{ "std::basic_iostream<char>", "std::iostream" },
		{ "std::basic_streambuf<char>", "std::streambuf" },
		{ "std::basic_stringstream<char>", "std::stringstream" },
		{ "std::basic_ostringstream<char>", "std::ostringstream" },
		{ "std::basic_istringstream<char>", "std::istringstream" },
		{ "[abi:cxx11]", "" },
		{ "std::", "" },
	};
	shorten_all(text, "std::__cxx11::", "std::");
	shorten_all(text, "std::__1::", "std::");
	while (drop_default_argument(text))
		continue;
	for (size_t i = 0; i < OP_COUNT_OF(abbreviations); i++)
		shorten_all(text, abbreviations[i][0], abbreviations[i][1]);
	for (char *at = text; (at = strstr(at, " >")); at++)
		if (at > text && at[-1] != '>')
			shorten(at, 1, "");
}

static void *run_llvm(void *name)
{
	return op_llvm_demangle(name);
}

/* LLVM does not limit its recursion, so it gets a stack to suit the name. */
static char *demangle_with_llvm(const char *name)
{
	const size_t length = strcspn(name, "@");
	OP_AUTO_FREE char *stem = length <= MOST_NAME_BYTES ? strndup(name, length) : NULL;
	pthread_attr_t attributes;
	if (!stem || pthread_attr_init(&attributes))
		return NULL;
	pthread_t thread;
	OP_AUTO_FREE void *text = NULL;
	if (!pthread_attr_setstacksize(&attributes,
				       LEAST_STACK_BYTES + length * STACK_BYTES_PER_CHARACTER) &&
	    !op_thread_start(&thread, &attributes, run_llvm, stem))
		pthread_join(thread, &text);
	pthread_attr_destroy(&attributes);
	return text ? op_text_format("%s%s", (const char *)text, name + length) : NULL;
}

char *op_demangle(const char *name, enum op_demangling style)
{
	const bool mangled = name[0] == '_' && (name[1] == 'Z' || name[1] == 'R' || name[1] == 'G');
	if (!mangled || style == OP_DEMANGLE_NONE)
		return strdup(name);
	char *text = bfd_demangle(NULL, name, WITH_PARAMETERS);
	if (!text && name[1] == 'Z')
		text = demangle_with_llvm(name);
	if (!text)
		return strdup(name);
	if (style == OP_DEMANGLE_SMART)
		simplify(text);
	return text;
}
