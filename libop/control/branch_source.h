/* The values of --branches, in the order of its choices. */
#pragma once

enum op_branch_source {
	OP_BRANCHES_NONE,
	OP_BRANCHES_AUTO, /* the hardware's if it has them */
	OP_BRANCHES_HARDWARE,
	OP_BRANCHES_EMULATED,
};
