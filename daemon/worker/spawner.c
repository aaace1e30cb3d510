#include "daemon/worker/spawner.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/program.h"
#include "libop/base/vec.h"

#define SPAWNER_NAME "op-spawner"

enum {
	CHILD_STACK_BYTES = 512 << 10,
	TIMEOUT_MS = 20000
};

/* A request is one byte, and these descriptors. Its answer is a pid. */
enum {
	INPUT,
	OUTPUT,
	FILE_IF_ANY,
	MOST_DESCRIPTORS
};

struct packet {
	struct msghdr message;
	struct iovec part;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
};

static void prepare_packet(struct packet *packet, size_t descriptors)
{
	*packet = (struct packet){
		.message = { .msg_iov = &packet->part,
			     .msg_iovlen = 1,
			     .msg_control = packet->control,
			     .msg_controllen = CMSG_SPACE(descriptors * sizeof(int)) },
		.part = { &packet->byte, 1 },
	};
}

static void close_descriptors(int fds[MOST_DESCRIPTORS])
{
	for (size_t i = 0; i < MOST_DESCRIPTORS; i++) {
		op_close_scoped(&fds[i]);
		fds[i] = -1;
	}
}

/* In the spawner. */

struct child {
	struct op_error *(*work)(void);
	int fds[MOST_DESCRIPTORS];
};

static int run_child(void *argument)
{
	struct child *child = argument;
	close(STDERR_FILENO);
	close(OP_SPAWNER_FILE);
	if (dup2(child->fds[INPUT], STDIN_FILENO) < 0 ||
	    dup2(child->fds[OUTPUT], STDOUT_FILENO) < 0 ||
	    (child->fds[FILE_IF_ANY] >= 0 && dup2(child->fds[FILE_IF_ANY], OP_SPAWNER_FILE) < 0))
		return EXIT_FAILURE;
	close_descriptors(child->fds);
	return child->work() ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool receive_request(struct child *child)
{
	struct packet packet;
	prepare_packet(&packet, MOST_DESCRIPTORS);
	if (recvmsg(STDIN_FILENO, &packet.message, 0) != 1)
		return false;
	const struct cmsghdr *header = CMSG_FIRSTHDR(&packet.message);
	if (header)
		memcpy(child->fds, CMSG_DATA(header),
		       OP_MIN(header->cmsg_len - CMSG_LEN(0), sizeof child->fds));
	return header;
}

static void serve(struct op_error *(*work)(void))
{
	prctl(PR_SET_NAME, SPAWNER_NAME, 0, 0, 0);
	/* Fills the low descriptors, so that those we receive are above the numbers that a child
	 * moves them to. */
	for (int fd = STDOUT_FILENO; fd <= OP_SPAWNER_FILE; fd++)
		if (dup2(STDIN_FILENO, fd) < 0)
			return;
	_Alignas(16) char stack[CHILD_STACK_BYTES];
	for (struct child child = { work, { -1, -1, -1 } }; receive_request(&child);) {
		const pid_t pid =
			clone(run_child, stack + sizeof stack, CLONE_PARENT | SIGCHLD, &child);
		close_descriptors(child.fds);
		if (send(STDIN_FILENO, &pid, sizeof pid, MSG_NOSIGNAL) < 0)
			return;
	}
}

/* A worker must not get the descriptors and the environment that the user's shell gave the
 * recorder. Only the dynamic linker needed the environment. */
static void drop_inherited_state(void)
{
	op_file_close_above(OP_SPAWNER_FILE);
	for (char **variable = environ; *variable; variable++)
		explicit_bzero(*variable, strlen(*variable));
	clearenv();
}

void op_spawner_serve_if_called(int argc, const char **argv, struct op_error *(*work)(void))
{
	const bool is_worker = argc == 1 && !strcmp(argv[0], OP_WORKER_NAME);
	if (!is_worker && (argc != 1 || strcmp(argv[0], SPAWNER_NAME) != 0))
		return;
	drop_inherited_state();
	if (is_worker)
		_exit(work() ? EXIT_FAILURE : EXIT_SUCCESS);
	serve(work);
	_exit(EXIT_SUCCESS);
}

/* In the recorder. */

static struct {
	pthread_mutex_t lock;
	pid_t pid; /* 0 if there is none */
	int socket;
	uint64_t used_ns;
} spawner = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void end_spawner(void)
{
	if (!spawner.pid)
		return;
	close(spawner.socket);
	kill(spawner.pid, SIGKILL);
	waitpid(spawner.pid, NULL, 0);
	spawner.pid = 0;
}

static pid_t run_this_program(const char *name, const int fds[MOST_DESCRIPTORS])
{
	const int places[OP_SPAWNER_FILE + 1] = { fds[INPUT], fds[OUTPUT], -1, fds[FILE_IF_ANY] };
	return op_program_spawn("/proc/self/exe", (const char *const[]){ name, NULL }, places,
				OP_COUNT_OF(places), 0);
}

static bool launch_spawner(void)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return false;
	OP_AUTO_CLOSE int ours = ends[0];
	OP_AUTO_CLOSE int theirs = ends[1];
	const pid_t pid = run_this_program(SPAWNER_NAME, (const int[]){ theirs, -1, -1 });
	if (pid < 0)
		return false;
	spawner.pid = pid;
	spawner.socket = op_move_fd(&ours);
	return true;
}

static bool send_request(const int fds[MOST_DESCRIPTORS])
{
	const size_t count = fds[FILE_IF_ANY] < 0 ? FILE_IF_ANY : MOST_DESCRIPTORS;
	struct packet packet;
	prepare_packet(&packet, count);
	const struct cmsghdr header = { .cmsg_len = CMSG_LEN(count * sizeof(int)),
					.cmsg_level = SOL_SOCKET,
					.cmsg_type = SCM_RIGHTS };
	memcpy(packet.control, &header, sizeof header);
	memcpy(packet.control + CMSG_LEN(0), fds, count * sizeof(int));
	if (spawner.pid && sendmsg(spawner.socket, &packet.message, MSG_NOSIGNAL) == 1)
		return true;
	end_spawner();
	return launch_spawner() && sendmsg(spawner.socket, &packet.message, MSG_NOSIGNAL) == 1;
}

static pid_t receive_pid(void)
{
	pid_t pid;
	struct pollfd polled = { .fd = spawner.socket, .events = POLLIN };
	if (poll(&polled, 1, TIMEOUT_MS) > 0 &&
	    recv(spawner.socket, &pid, sizeof pid, 0) == sizeof pid)
		return pid;
	end_spawner();
	return -1;
}

pid_t op_spawner_start(int input, int output, int file)
{
	const int fds[MOST_DESCRIPTORS] = { input, output, file };
	pthread_mutex_lock(&spawner.lock);
	const pid_t pid = send_request(fds) ? receive_pid() : run_this_program(OP_WORKER_NAME, fds);
	spawner.used_ns = op_clock_ns(CLOCK_MONOTONIC);
	pthread_mutex_unlock(&spawner.lock);
	return pid;
}

void op_spawner_retire(uint64_t idle_ns)
{
	if (pthread_mutex_trylock(&spawner.lock))
		return;
	if (spawner.pid && op_clock_ns(CLOCK_MONOTONIC) - spawner.used_ns >= idle_ns)
		end_spawner();
	pthread_mutex_unlock(&spawner.lock);
}
