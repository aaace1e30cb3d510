#include "daemon/recorder/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/recorder/privileges.h"
#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/elf/identify.h"

#define WORKER_NAME "op-identify"

enum {
	MOST_SEGMENTS = 256,
	MOST_INPUT_BYTES = 1 << 20,
	CPU_SECONDS = 120
};

/* The answer, which its segments follow. The two ends are one program, so the layout is shared. */
struct answer {
	uint8_t build_id[OP_BUILD_ID_MAX];
	uint8_t build_id_size;
	uint8_t has_layout, has_content, word_bytes, big_endian;
	uint16_t elf_machine;
	struct op_digest layout, content;
};

static struct op_error *identify_input(struct op_image *image)
{
	struct stat status;
	if (!fstat(STDIN_FILENO, &status) && S_ISREG(status.st_mode))
		return op_elf_identify(STDIN_FILENO, "input", image);
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_file_read_fd(STDIN_FILENO, "input", MOST_INPUT_BYTES, &bytes));
	return op_elf_identify_bytes(bytes.bytes, bytes.size, "input", image);
}

static struct op_error *serve(void)
{
	const struct rlimit cpu = { CPU_SECONDS, CPU_SECONDS };
	setrlimit(RLIMIT_CPU, &cpu);
	prctl(PR_SET_NAME, WORKER_NAME, 0, 0, 0);
	OP_TRY(op_privileges_drop());

	OP_LOCAL(op_image) image = { 0 };
	OP_TRY(identify_input(&image));
	struct answer answer = { .build_id_size = image.identity.build_id_size,
				 .has_layout = image.identity.has_layout,
				 .has_content = image.identity.has_content,
				 .word_bytes = image.word_bytes,
				 .big_endian = image.big_endian,
				 .elf_machine = image.elf_machine,
				 .layout = image.identity.layout,
				 .content = image.identity.content };
	memcpy(answer.build_id, image.identity.build_id, OP_BUILD_ID_MAX);
	OP_TRY(op_file_write(STDOUT_FILENO, "output", &answer, sizeof answer));
	return op_file_write(STDOUT_FILENO, "output", image.segments.items,
			     image.segments.count * sizeof(struct op_segment));
}

void op_worker_serve_if_called(int argc, const char **argv)
{
	if (argc == 1 && !strcmp(argv[0], WORKER_NAME))
		_exit(serve() ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* The worker may have been taken over, so none of its bytes is taken on trust. */
static bool take_answer(const struct op_buffer *bytes, struct op_image *image)
{
	struct op_cursor cursor = op_cursor_over(bytes->bytes, bytes->size, OP_HOST_BIG_ENDIAN);
	struct answer answer;
	op_cursor_copy(&cursor, &answer, sizeof answer);
	if (answer.build_id_size > OP_BUILD_ID_MAX ||
	    (answer.word_bytes != 4 && answer.word_bytes != 8))
		return false;
	op_identity_set_build_id(&image->identity, answer.build_id, answer.build_id_size);
	if ((image->identity.has_layout = answer.has_layout))
		image->identity.layout = answer.layout;
	if ((image->identity.has_content = answer.has_content))
		image->identity.content = answer.content;
	image->word_bytes = answer.word_bytes;
	image->big_endian = answer.big_endian;
	image->elf_machine = answer.elf_machine;
	while (cursor.left) {
		struct op_segment segment;
		op_cursor_copy(&cursor, &segment, sizeof segment);
		if (op_vec_push(&image->segments, segment))
			return false;
	}
	return !cursor.failed;
}

static pid_t spawn_worker(int input, int output)
{
	char name[] = WORKER_NAME;
	char *const arguments[] = { name, NULL };
	posix_spawn_file_actions_t actions;
	pid_t pid = -1;
	if (posix_spawn_file_actions_init(&actions))
		return -1;
	if (posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) ||
	    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
	    posix_spawn_file_actions_addclose(&actions, STDERR_FILENO) ||
	    posix_spawn(&pid, "/proc/self/exe", &actions, NULL, arguments, environ))
		pid = -1;
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

/* Takes the worker's end of its input. If there are bytes, they go to `feed`, which it takes too.
 */
static bool run_worker(int *input, int *feed, const struct op_buffer *bytes, struct op_image *image)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return false;
	OP_AUTO_CLOSE int answers = ends[0];
	const pid_t pid = spawn_worker(*input, ends[1]);
	close(ends[1]);
	close(op_move_fd(input));
	if (pid < 0)
		return false;
	if (bytes) {
		op_error_free(op_file_write(*feed, WORKER_NAME, bytes->bytes, bytes->size));
		close(op_move_fd(feed));
	}

	OP_LOCAL(op_buffer) answer = { 0 };
	OP_SCOPED(op_error) err = op_file_read_fd(
		answers, WORKER_NAME,
		sizeof(struct answer) + MOST_SEGMENTS * sizeof(struct op_segment), &answer);
	if (err)
		kill(pid, SIGKILL);
	int status = -1;
	waitpid(pid, &status, 0);
	return !err && status == 0 && take_answer(&answer, image);
}

bool op_worker_identify_file(int fd, struct op_image *image)
{
	OP_AUTO_CLOSE int input = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	return input >= 0 && run_worker(&input, NULL, NULL, image);
}

bool op_worker_identify_bytes(const struct op_buffer *bytes, struct op_image *image)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return false;
	OP_AUTO_CLOSE int input = ends[0];
	OP_AUTO_CLOSE int feed = ends[1];
	return run_worker(&input, &feed, bytes, image);
}
