#include "pp/symbols/demangle.h"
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

UNIT_TESTS(cxx_names_get_their_parameters_and_keep_their_suffixes,
	   both_rust_manglings_lose_their_hashes, other_names_are_left_alone,
	   smart_names_lose_only_default_arguments, an_unknown_style_is_refused)
