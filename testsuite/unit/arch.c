/* The descriptors of architectures: finding one, and what each must have. */
#include <elf.h>

#include "libop/arch/arch.h"
#include "testsuite/unit/unit.h"

START_TEST(each_uname_leads_to_its_kernel)
{
	const struct {
		const char *machine;
		const struct op_arch *arch;
		bool thumb;
	} cases[] = {
		{ "x86_64", &op_arch_x86_64 },         { "i686", &op_arch_i386 },
		{ "aarch64", &op_arch_aarch64, true }, { "armv8l", &op_arch_aarch64, true },
		{ "armv7l", &op_arch_arm, true },      { "sh4a", &op_arch_sh },
		{ "mips64", &op_arch_mips },           { "riscv64", &op_arch_riscv },
	};
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		ck_assert_str_eq(op_arch_of_uname(cases[i].machine)->name, cases[i].arch->name);
		ck_assert(op_arch_runs_thumb(cases[i].arch) == cases[i].thumb);
	}
}
END_TEST

START_TEST(unknown_machine_gets_nothing_of_another)
{
	const struct op_arch *const found[] = { op_arch_of_uname("s390x"), op_arch_of_uname(NULL),
						op_arch_of_elf(EM_PPC64), op_arch_of_elf(EM_NONE) };
	for (size_t i = 0; i < OP_COUNT_OF(found); i++)
		ck_assert(!found[i]->word_bytes && !found[i]->classify &&
			  !op_arch_can_unwind(found[i]));
}
END_TEST

/* A port that fills in one member must fill in those that go with it. */
START_TEST(no_descriptor_is_half_filled_in)
{
	unsigned count = 0;
	for (unsigned machine = 0; machine <= UINT16_MAX; machine++) {
		const struct op_arch *arch = op_arch_of_elf(machine);
		if (arch == &op_arch_unknown)
			continue;
		count++;
		ck_assert(arch->name && arch->machines[0]);
		ck_assert(!arch->has_thumb || arch->has_mode_bit);
		ck_assert(!arch->plt.read_entry || (arch->plt.alignment && arch->plt.most_bytes));
		ck_assert(!arch->classify || (arch->bfd_machine && arch->bfd_formats[0] &&
					      arch->bfd_formats[1] && arch->instruction_alignment));
		for (unsigned wide = 0; wide < 2; wide++) {
			const struct op_arch *thread = arch->threads[wide].arch;
			ck_assert(!thread || (thread->word_bytes == 4 << wide &&
					      thread->instruction_alignment &&
					      thread->frames.dwarf[OP_USER_SP] > 0 &&
					      op_arch_can_unwind(thread)));
		}
	}
	ck_assert_uint_ge(count, 7);
}
END_TEST

UNIT_TESTS(each_uname_leads_to_its_kernel, unknown_machine_gets_nothing_of_another,
	   no_descriptor_is_half_filled_in)
