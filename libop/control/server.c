#include "libop/control/server.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>

#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/base/thread.h"

#define WATCH_INTERVAL_MS 1000
#define DRAFT_FILE ".draft"

struct op_server {
	const struct op_session_dir *directory;
	int control_fd;
	struct op_pipe requests;
	struct op_pipe watcher_replies; /* anything but a whole reply tells the watcher to end */
	pthread_t watcher;
	bool watching;
	bool end_if_deleted;
};

/* The file appears whole, and already locked if `lock` is given, for *holder to keep. */
static struct op_error *publish(const struct op_session_dir *directory, const char *name,
				const char *text, const struct flock *lock, int *holder)
{
	unlinkat(directory->fd, DRAFT_FILE, 0);
	OP_AUTO_CLOSE int fd =
		openat(directory->fd, DRAFT_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	OP_SCOPED(op_error) err = fd < 0 ? op_error_sys(errno, "cannot create")
					 : op_file_write(fd, name, text, strlen(text));
	if (!err && lock && fcntl(fd, F_SETLK, lock))
		return op_error_suggest(
			op_error_sys(errno, "cannot lock %s/%s", directory->path, name),
			"use a kernel with CONFIG_FILE_LOCKING; mount NFS with nolock");
	if (!err) {
		(void)fchmod(fd, 0644); /* vfat refuses */
		if (!renameat(directory->fd, DRAFT_FILE, directory->fd, name)) {
			if (lock)
				*holder = op_move_fd(&fd);
			return NULL;
		}
	}
	const int failure = err ? err->errnum : errno;
	unlinkat(directory->fd, DRAFT_FILE, 0);
	return op_error_suggest(op_error_sys(failure, "cannot write %s/%s", directory->path, name),
				"make room there, or choose another directory with --session-dir");
}

/* Sessions read the same everywhere; this is for scripts that hand the file to opimport. */
static struct op_error *publish_abi(const struct op_session_dir *directory)
{
	char text[128];
	OP_SET_TEXT(text, "sizeof_int %zu\nsizeof_long %zu\nsizeof_pointer %zu\nlittle_endian %d\n",
		    sizeof(int), sizeof(long), sizeof(void *), !OP_HOST_BIG_ENDIAN);
	/* One that is there may be OProfile's, whose saved sessions cannot be read without it. */
	if (!faccessat(directory->fd, "abi", F_OK, 0))
		return NULL;
	return publish(directory, "abi", text, NULL, NULL);
}

static void count_to(const struct op_server *server, off_t step, bool failed)
{
	struct flock front = OP_CONTROL_LOCK(F_UNLCK, OP_DAEMON_LOCK_BASE, 2 * step + failed);
	(void)fcntl(server->control_fd, F_SETLK, &front);
}

static bool dump_is_requested(const struct op_server *server)
{
	struct flock request = OP_CONTROL_LOCK(F_WRLCK, OP_DUMP_REQUEST_BYTE, 1);
	return !fcntl(server->control_fd, F_GETLK, &request) && request.l_type != F_UNLCK;
}

/* False if the server is closing. */
static bool ask_self(const struct op_server *server, enum op_verb verb, bool *failed)
{
	const struct op_request request = { .verb = verb };
	*failed = true;
	if (!op_pipe_send(server->requests.write_end, &request, sizeof request))
		return true;
	struct op_reply reply;
	struct pollfd replies = { .fd = server->watcher_replies.read_end, .events = POLLIN };
	while (poll(&replies, 1, -1) < 0)
		continue;
	if (read(replies.fd, &reply, sizeof reply) != sizeof reply)
		return false;
	*failed = *reply.cause;
	return true;
}

static void *watch(void *argument)
{
	const struct op_server *server = argument;
	struct pollfd closing = { .fd = server->watcher_replies.read_end, .events = POLLIN };
	bool failed = false;
	for (off_t step = 0; poll(&closing, 1, WATCH_INTERVAL_MS) <= 0;) {
		/* With its control file deleted, nobody could find this daemon to end it. */
		struct stat status;
		if (server->end_if_deleted && !fstat(server->control_fd, &status) &&
		    !status.st_nlink) {
			ask_self(server, OP_VERB_SHUTDOWN, &failed);
			break;
		}
		if (!dump_is_requested(server))
			continue;
		count_to(server, ++step, failed);
		if (!ask_self(server, OP_VERB_DUMP, &failed))
			break;
		count_to(server, ++step, failed);
	}
	return NULL;
}

struct op_error *op_server_open(const struct op_session_dir *directory, bool end_if_deleted,
				struct op_server **out)
{
	OP_SCOPED(op_server) server = malloc(sizeof *server);
	if (!server)
		return op_error_no_memory();
	*server = (struct op_server){ .directory = directory,
				      .end_if_deleted = end_if_deleted,
				      .control_fd = -1,
				      .requests = OP_NO_PIPE,
				      .watcher_replies = OP_NO_PIPE };
	OP_TRY(op_pipe_make(&server->requests, O_NONBLOCK));
	OP_TRY(op_pipe_make(&server->watcher_replies, O_NONBLOCK));
	struct op_pipe_name name;
	if (!op_pipe_name_of(server->requests.write_end, &name))
		return op_error_sys(errno, "cannot make a pipe");

	OP_TRY(publish_abi(directory));
	char text[96];
	OP_SET_TEXT(text, "%d %d %d %" PRIu64 "\n", OP_PROTOCOL_VERSION, name.pid, name.fd,
		    name.inode);
	const struct flock alive = OP_CONTROL_LOCK(F_WRLCK, OP_DAEMON_LOCK_BASE, 0);
	OP_TRY(publish(directory, OP_CONTROL_FILE, text, &alive, &server->control_fd));
	OP_SET_TEXT(text, "%d\n", name.pid);
	OP_TRY(publish(directory, OP_LOCK_FILE, text, NULL, NULL));
	const int failure = op_thread_start(&server->watcher, NULL, watch, server);
	if (failure)
		return op_error_sys(failure, "cannot start a thread");
	server->watching = true;
	*out = OP_MOVE(server);
	return NULL;
}

void op_server_free(struct op_server *server)
{
	if (!server)
		return;
	if (server->watching) {
		op_pipe_send(server->watcher_replies.write_end, "", 1);
		pthread_join(server->watcher, NULL);
	}
	op_session_dir_unpublish(server->directory);
	op_close_scoped(&server->control_fd);
	op_pipe_release(&server->requests);
	op_pipe_release(&server->watcher_replies);
	free(server);
}

int op_server_fd(const struct op_server *server)
{
	return server->requests.read_end;
}

bool op_server_next(struct op_server *server, struct op_request *request, int *reply_fd)
{
	while (read(server->requests.read_end, request, sizeof *request) == sizeof *request) {
		request->name[sizeof request->name - 1] = '\0';
		/* A client that gave up has reported a failure, so its request is dropped. */
		*reply_fd = request->reply_to.pid
				    ? op_pipe_open(&request->reply_to, geteuid())
				    : fcntl(server->watcher_replies.write_end, F_DUPFD_CLOEXEC, 0);
		if (*reply_fd >= 0)
			return true;
	}
	return false;
}

void op_server_reply(int reply_fd, struct op_reply *reply, const struct op_error *err)
{
	if (err) {
		reply->errnum = err->errnum;
		OP_SET_TEXT(reply->cause, "%s", err->cause);
		OP_SET_TEXT(reply->remedy, "%s", err->remedy ? err->remedy : "");
	}
	op_pipe_send(reply_fd, reply, sizeof *reply);
	close(reply_fd);
}
