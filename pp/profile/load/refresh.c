/* Keeping a report from being stale. */
#include "libop/control/client.h"
#include "pp/profile/load/steps.h"

struct op_error *op_load_refresh(const struct op_profile *profile, const char *session_path)
{
	static const char live[] = "/samples/current";
	OP_AUTO_FREE char *dir = realpath(session_path, NULL);
	if (op_text_ends_with(session_path, live))
		OP_TRY(op_text_set(&dir, session_path));
	if (!dir || !op_text_ends_with(dir, live))
		return NULL;
	dir[strlen(dir) - strlen(live)] = '\0';

	OP_SCOPED(op_error) err = op_control_refresh(*dir ? dir : "/");
	if (!err)
		return NULL;
	return op_profile_warn(profile, "warning: the latest samples may be missing: %s%s%s",
			       err->cause, err->remedy ? "; " : "", err->remedy ? err->remedy : "");
}
