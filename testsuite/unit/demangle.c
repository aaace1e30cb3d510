#include "pp/symbols/demangle.h"
#include "libop/base/text.h"
#include "testsuite/unit/unit.h"

static void expect(const char *name, enum op_demangling style, const char *wanted)
{
	OP_AUTO_FREE char *text = op_demangle(name, style);
	ck_assert_str_eq(text, wanted);
}

START_TEST(cxx_names_get_their_parameters_and_keep_their_suffixes)
{
	expect("_ZN3geo4areaEi", OP_DEMANGLE_NORMAL, "geo::area(int)");
	expect("_ZN3geo4areaEi", OP_DEMANGLE_NONE, "_ZN3geo4areaEi");
	expect("_ZN3geo4areaEi@plt", OP_DEMANGLE_NORMAL, "geo::area(int)@plt");
	expect("_ZN3geo4areaEi.cold", OP_DEMANGLE_NORMAL, "geo::area(int) [clone .cold]");
}
END_TEST

/* The answers are those of llvm-cxxfilt 19. */
START_TEST(cxx20_names_are_read)
{
	expect("_Z11hot_conceptITkSt8integrallEvT_", OP_DEMANGLE_NORMAL,
	       "void hot_concept<long>(long)");
	expect("_Z12hot_requiresIlQgtstT_Li1EEvT_@plt", OP_DEMANGLE_NORMAL,
	       "void hot_requires<long>(long)@plt");
	expect("_Z8hot_autoITnDaLi5EEvv", OP_DEMANGLE_NORMAL, "void hot_auto<5>()");
	expect("_Z1fITkSt8integrallEvSt6vectorIS0_IiSaIiEESaIS2_EE", OP_DEMANGLE_SMART,
	       "void f<long>(vector<vector<int>>)");
}
END_TEST

START_TEST(a_name_is_read_however_long_and_deep)
{
	for (int depth = 2000; depth <= 200000; depth *= 10) {
		OP_AUTO_FREE char *name = op_text_format("_Z1f%*si", depth, "");
		OP_AUTO_FREE char *wanted = op_text_format("f(int%*s)", depth, "");
		memset(name + strlen("_Z1f"), 'P', (size_t)depth);
		memset(wanted + strlen("f(int"), '*', (size_t)depth);
		OP_AUTO_FREE char *text = op_demangle(name, OP_DEMANGLE_NORMAL);
		ck_assert(!strcmp(text, wanted));
	}
}
END_TEST

START_TEST(both_rust_manglings_lose_their_hashes)
{
	expect("_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE", OP_DEMANGLE_NORMAL,
	       "core::ptr::drop_in_place<u8>");
	expect("_RNvNtCs1234_7mycrate3foo3bar", OP_DEMANGLE_NORMAL, "mycrate::foo::bar");
}
END_TEST

START_TEST(other_names_are_left_alone)
{
	const char *const names[] = { "", "_", "i", "main", "_Z", "_Z9cut", "JS:*f std::x <a >" };
	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		expect(names[i], OP_DEMANGLE_SMART, names[i]);
}
END_TEST

START_TEST(smart_names_lose_only_default_arguments)
{
	expect("_Z1fRSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS5_EE",
	       OP_DEMANGLE_SMART, "f(vector<string>&)");
	expect("_Z1fSt3mapIiSt6vectorIiSaIiEESt4lessIiESaISt4pairIKiS2_EEE", OP_DEMANGLE_SMART,
	       "f(map<int, vector<int> >)");
	expect("_Z1fSt3setIiSt7greaterIiESaIiEE", OP_DEMANGLE_SMART, "f(set<int, greater<int> >)");
	expect("_ZN5mystd1fEv", OP_DEMANGLE_SMART, "mystd::f()");
}
END_TEST

START_TEST(an_unknown_style_is_refused)
{
	enum op_demangling style = OP_DEMANGLE_NONE;
	ck_ok(op_demangling_parse("smart", &style));
	ck_assert_int_eq(style, OP_DEMANGLE_SMART);
	ck_fails(op_demangling_parse("clever", &style), "none, normal or smart");
}
END_TEST

UNIT_TESTS(cxx_names_get_their_parameters_and_keep_their_suffixes, cxx20_names_are_read,
	   a_name_is_read_however_long_and_deep, both_rust_manglings_lose_their_hashes,
	   other_names_are_left_alone, smart_names_lose_only_default_arguments,
	   an_unknown_style_is_refused)
