/* The daemon's end of protocol.h. The daemon polls op_server_fd(), and answers each request that
 * op_server_next() gives it. Only opening and freeing the server touch the disk.
 *
 * A thread of the server's checks the control file once a second. It makes OP_VERB_DUMP of another
 * user's lock and, with `end_if_deleted`, OP_VERB_SHUTDOWN of the file's deletion. */
#pragma once

#include "libop/control/protocol.h"
#include "libop/control/session_dir.h"

struct op_server;

/* Publishes `control`, `lock` and `abi`. The directory must outlive the server. */
OP_MUST_CHECK struct op_error *op_server_open(const struct op_session_dir *directory,
					      bool end_if_deleted, struct op_server **out);
void op_server_free(struct op_server *server);
OP_DEFINE_SCOPED(op_server)

/* Readable when there is a request. */
int op_server_fd(const struct op_server *server);

/* Takes the next request whose sender is still waiting. False if there is none. */
bool op_server_next(struct op_server *server, struct op_request *request, int *reply_fd);

/* Answers, with err if there is one, and closes reply_fd. Never waits. */
void op_server_reply(int reply_fd, struct op_reply *reply, const struct op_error *err);
