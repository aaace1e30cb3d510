#include "daemon/worker/privileges.h"

#include <errno.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
	NOBODY = 65534
};

struct op_error *op_privileges_drop(void)
{
	if (geteuid() == 0) {
		(void)setgroups(0, NULL); /* a user namespace may forbid it */
		/* EINVAL: a user namespace with no such user, whose root is an ordinary user
		 * outside. ENOSYS: a kernel with no users at all. */
		if ((setgid(NOBODY) || setuid(NOBODY)) && errno != EINVAL && errno != ENOSYS)
			return op_error_sys(errno, "cannot give up root");
	}
	const struct rlimit none = { 0, 0 };
	setrlimit(RLIMIT_NPROC, &none);
	setrlimit(RLIMIT_FSIZE, &none);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	return NULL;
}
