/* The daemon's end of protocol.h. Requests come from one descriptor, and no call but the first and
 * the last touches the disk. A thread of its own turns the bell into OP_VERB_DUMP, at most once a
 * second, and if asked to, the deletion of the directory into OP_VERB_SHUTDOWN. */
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
