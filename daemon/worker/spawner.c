#include "daemon/worker/spawner.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/worker/jobs.h"
#include "daemon/worker/subprocess.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/program.h"

#define SPAWNER_NAME "op-spawner"
#define WORKER_NAME "op-worker"

enum {
	JOB_FILE = 3, /* a worker's one descriptor besides its standard input and output */
	MOST_WORKER_BYTES = 512 << 20,
	MOST_REQUEST_BYTES = 64 << 20,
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

/* In a worker. */

static struct op_error *confine_self(void)
{
	prctl(PR_SET_NAME, WORKER_NAME, 0, 0, 0);
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes */
	const struct rlimit memory = { MOST_WORKER_BYTES, MOST_WORKER_BYTES };
	setrlimit(RLIMIT_AS, &memory);
#endif
	OP_TRY(op_privileges_drop());
	/* This must follow the change of user, which clears it. The parent is the thread that
	 * started the spawner, and a pool's threads last as long as the recorder. */
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	return NULL;
}

/* A request is the job's number and its own bytes. It and the answer each end with their pipe. */
static struct op_error *do_job(void)
{
	OP_TRY(confine_self());
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_file_read_fd(STDIN_FILENO, "the request", MOST_REQUEST_BYTES, &bytes));
	struct op_cursor request = op_cursor_over(bytes.bytes, bytes.size, OP_HOST_BIG_ENDIAN);
	const uint8_t job = op_cursor_u8(&request);
	if (request.failed || job >= OP_WORKER_JOB_COUNT)
		return op_error_new("there is no such job");

	OP_LOCAL(op_buffer) answer = { 0 };
	OP_TRY(op_worker_jobs[job].work(JOB_FILE, &request, &answer));
	OP_TRY(op_buffer_check(&answer));
	return op_file_write(STDOUT_FILENO, "the answer", answer.bytes, answer.size);
}

/* In the spawner. */

static int run_child(void *argument)
{
	int *fds = argument;
	close(STDERR_FILENO);
	close(JOB_FILE);
	if (dup2(fds[INPUT], STDIN_FILENO) < 0 || dup2(fds[OUTPUT], STDOUT_FILENO) < 0 ||
	    (fds[FILE_IF_ANY] >= 0 && dup2(fds[FILE_IF_ANY], JOB_FILE) < 0))
		return EXIT_FAILURE;
	close_descriptors(fds);
	return do_job() ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool receive_request(int fds[MOST_DESCRIPTORS])
{
	struct packet packet;
	prepare_packet(&packet, MOST_DESCRIPTORS);
	if (recvmsg(STDIN_FILENO, &packet.message, 0) != 1)
		return false;
	const struct cmsghdr *header = CMSG_FIRSTHDR(&packet.message);
	if (header)
		memcpy(fds, CMSG_DATA(header),
		       OP_MIN(header->cmsg_len - CMSG_LEN(0), MOST_DESCRIPTORS * sizeof *fds));
	return header;
}

static void serve(void)
{
	prctl(PR_SET_NAME, SPAWNER_NAME, 0, 0, 0);
	/* Fills the low descriptors, so that those we receive are above the numbers that a child
	 * moves them to. */
	for (int fd = STDOUT_FILENO; fd <= JOB_FILE; fd++)
		if (dup2(STDIN_FILENO, fd) < 0)
			return;
	_Alignas(16) char stack[CHILD_STACK_BYTES];
	for (int fds[] = { -1, -1, -1 }; receive_request(fds);) {
		const pid_t pid =
			clone(run_child, stack + sizeof stack, CLONE_PARENT | SIGCHLD, fds);
		close_descriptors(fds);
		if (send(STDIN_FILENO, &pid, sizeof pid, MSG_NOSIGNAL) < 0)
			return;
	}
}

/* A worker must not get the descriptors and the environment that the user's shell gave the
 * recorder. Only the dynamic linker needed the environment. */
static void drop_inherited_state(void)
{
	op_file_close_above(JOB_FILE);
	for (char **variable = environ; *variable; variable++)
		explicit_bzero(*variable, strlen(*variable));
	clearenv();
}

void op_worker_serve_if_called(int argc, const char **argv)
{
	const bool is_worker = argc == 1 && !strcmp(argv[0], WORKER_NAME);
	if (!is_worker && (argc != 1 || strcmp(argv[0], SPAWNER_NAME) != 0))
		return;
	drop_inherited_state();
	if (is_worker)
		_exit(do_job() ? EXIT_FAILURE : EXIT_SUCCESS);
	serve();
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
	const int places[JOB_FILE + 1] = { fds[INPUT], fds[OUTPUT], -1, fds[FILE_IF_ANY] };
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
	const pid_t pid = send_request(fds) ? receive_pid() : run_this_program(WORKER_NAME, fds);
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
