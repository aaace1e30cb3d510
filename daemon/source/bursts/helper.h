/* The recorder's end of the helper process, opbranches: finds it, checks that it could work here,
 * starts it, and exchanges the messages of protocol.h with it. No call waits for an answer: poll
 * `process.output`, and then call op_helper_receive(). */
#pragma once

#include "daemon/source/bursts/protocol.h"
#include "daemon/worker/subprocess.h"
#include "libop/base/buffer.h"
#include "libop/base/text.h"

/* All zeroes is one that is not running. */
struct op_helper {
	struct op_subprocess process;
	struct op_buffer input;
};

/* Where the program is, beside ours or on PATH; or why this machine cannot run ahead. */
OP_MUST_CHECK struct op_error *op_helper_find(char **path);

/* Why the kernel would not let it hold a thread, if it would not. */
OP_MUST_CHECK struct op_error *op_helper_check_access(void);

/* Why it would not get real-time priority, without which it gives fewer bursts. */
OP_MUST_CHECK struct op_error *op_helper_check_priority(void);

/* What a user should be told of a report's outcome, or NULL. */
const char *op_helper_explain(uint32_t outcome);

OP_MUST_CHECK struct op_error *op_helper_start(struct op_helper *helper, const char *path,
					       const struct op_strings *images);

/* Kills it, which harms no thread that it holds. */
void op_helper_stop(struct op_helper *helper);

/* If it has ended, the next op_helper_receive() says so. */
void op_helper_request(struct op_helper *helper, struct op_burst_request request);

/* Reads what has come. Once the report is whole, points to it: its branches follow it, and both
 * are on loan until the next request. */
OP_MUST_CHECK struct op_error *op_helper_receive(struct op_helper *helper,
						 struct op_burst_report **out);
