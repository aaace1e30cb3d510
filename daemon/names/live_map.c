#include "daemon/names/live_map.h"

#include <fcntl.h>
#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/kernel/procfs.h"

/* Files are dated by the tick, and on some file systems to two seconds. */
#define TICK_SLACK_NS (20 * OP_MILLISECOND_NS)
#define COARSE_SLACK_NS (2 * OP_SECOND_NS)

enum {
	MOST_GROWTHS = 8192,
	FINGERPRINT_BYTES = 1024,
	LEAST_SNAPSHOT_BYTES = 4096,
	LEAST_PAGE_BYTES = 4096
};

/* A file that can be read for just as long as the task's present address space lasts. The first
 * choice outlasts the task itself, but not every kernel has it. */
static int open_memory(uint32_t task)
{
	const int fd = op_procfs_open(task, "pagemap", O_RDONLY);
	return fd >= 0 ? fd : op_procfs_open(task, "maps", O_RDONLY);
}

static bool is_alive(int memory_fd)
{
	uint64_t entry;
	return memory_fd >= 0 && pread(memory_fd, &entry, sizeof entry, 0) > 0;
}

/* What /proc/PID/fdinfo says of a descriptor at one instant. What a kernel omits is 0. */
struct descriptor {
	uint64_t flags, mount, inode;
};

static uint64_t number_after(const char *text, const char *label)
{
	const char *at = strstr(text, label);
	return at ? strtoull(at + strlen(label), NULL, 0) : 0;
}

static struct descriptor read_descriptor(const char *process, uint32_t fd)
{
	char path[64];
	char text[128] = "";
	OP_SET_TEXT(path, "%s/fdinfo/%" PRIu32, process, fd);
	OP_AUTO_CLOSE const int info = open(path, O_RDONLY | O_CLOEXEC);
	if (info < 0 || read(info, text, sizeof text - 1) < 0)
		return (struct descriptor){ 0 };
	return (struct descriptor){ number_after(text, "\nflags:"), number_after(text, "\nmnt_id:"),
				    number_after(text, "\nino:") };
}

struct open_file_search {
	char process[32];
	const struct stat *file;
	struct descriptor ours;
	bool found;
};

/* Anyone may hold a secret with O_PATH, and swap that descriptor for a writable one between two
 * looks. So one look must show both which file it is and how it was opened. */
static struct op_error *check_descriptor(void *argument, uint32_t fd)
{
	struct open_file_search *search = argument;
	if (search->found)
		return NULL;
	const struct descriptor its = read_descriptor(search->process, fd);
	char link[48];
	OP_SET_TEXT(link, "%s/fd/%" PRIu32, search->process, fd);
	search->found = (its.flags & (O_WRONLY | O_RDWR)) && its.mount == search->ours.mount &&
			its.inode == search->ours.inode && op_file_is_at(link, search->file);
	return NULL;
}

bool op_is_trusted_jit_file(int fd, const struct stat *status, const struct op_map_writer *writer)
{
	if (!S_ISREG(status->st_mode) || status->st_nlink > 1)
		return false;
	if (status->st_uid == writer->owner || status->st_uid)
		return status->st_uid == writer->owner;
	if (status->st_mode & S_IROTH)
		return true;
	struct open_file_search search = { .file = status,
					   .ours = read_descriptor("/proc/self", (uint32_t)fd) };
	char directory[48];
	OP_SET_TEXT(search.process, "/proc/%" PRIu32, writer->pid);
	OP_SET_TEXT(directory, "%s/fd", search.process);
	op_error_free(op_procfs_each_id(directory, check_descriptor, &search));
	return search.found;
}

/* A digest of both ends of the first `size` bytes, which stays the same while the file only
 * grows. */
static struct op_digest fingerprint_of(int fd, off_t size)
{
	uint8_t bytes[2 * FINGERPRINT_BYTES] = { 0 };
	const size_t part = (size_t)OP_MIN(size, FINGERPRINT_BYTES);
	const bool read = pread(fd, bytes, part, 0) == (ssize_t)part &&
			  pread(fd, bytes + part, part, size - (off_t)part) == (ssize_t)part;
	return op_digest_of(bytes, read ? 2 * part : 1);
}

static bool still_holds_what_was_seen(const struct op_live_map *map)
{
	const struct op_digest now = fingerprint_of(map->fd, map->seen.st_size);
	return !memcmp(&now, &map->fingerprint, sizeof now);
}

static uint64_t slack_ns(const struct stat *status)
{
	return status->st_mtim.tv_nsec ? TICK_SLACK_NS : COARSE_SLACK_NS;
}

/* A file is dated by the wall clock, which may have been set since. So this tries the clock as it
 * is, as it was at the first sample, and as it is on a board that has just booted in 1970. */
static bool is_newer_than_process(const struct op_map_writer *writer, const struct stat *status)
{
	const uint64_t boot_ns = op_clock_ns(CLOCK_BOOTTIME);
	const uint64_t written_ns = op_timespec_ns(status->st_mtim);
	const uint64_t latest_ns = written_ns + slack_ns(status);
	return latest_ns >= writer->started_boot_ns + op_clock_ns(CLOCK_REALTIME) - boot_ns ||
	       latest_ns >= writer->started_boot_ns + writer->wall_offset_ns ||
	       (latest_ns >= writer->started_boot_ns && written_ns <= boot_ns + slack_ns(status));
}

/* When the file was last written, on the monotonic clock. If its date is not between the last poll
 * and now, the wall clock has been set, and the answer is now. */
static uint64_t written_by_ns(const struct op_live_map *map, const struct stat *status)
{
	const uint64_t wall_ns = op_clock_ns(CLOCK_REALTIME);
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	const uint64_t age_ns = wall_ns - (op_timespec_ns(status->st_mtim) + slack_ns(status));
	return age_ns < now_ns - map->history.to_ns ? now_ns - age_ns : now_ns;
}

/* A descriptor for the file that now has the map's name, if it is not the one held; else -1. */
static int open_if_new(const struct op_live_map *map)
{
	char name[32];
	struct stat status;
	(void)snprintf(name, sizeof name, "perf-%" PRIu32 ".map", map->writer.inner_pid);
	if (fstatat(map->tmp_fd, name, &status, AT_SYMLINK_NOFOLLOW) ||
	    (map->fd >= 0 && status.st_ino == map->seen.st_ino))
		return -1;
	OP_AUTO_CLOSE int pinned = openat(map->tmp_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (pinned < 0 || fstat(pinned, &status) ||
	    !op_is_trusted_jit_file(pinned, &status, &map->writer))
		return -1;
	return op_file_reopen(pinned, O_RDONLY);
}

/* Some runtimes write all that they have, afresh and at once, when asked: the new map then stands
 * in for the old. Otherwise the lines that named the samples so far are gone. */
static void start_again(struct op_live_map *map, const struct stat *status)
{
	struct op_map_history *history = &map->history;
	const size_t count = history->growths.count;
	const struct op_map_growth *last = count ? &history->growths.items[count - 1] : NULL;
	if (last &&
	    (last->size < LEAST_SNAPSHOT_BYTES || last->latest_ns > map->written_ns + OP_SECOND_NS))
		history->from_ns = written_by_ns(map, status);
	history->first_byte = 0;
	history->growths.count = 0;
	map->seen.st_size = 0;
	map->version++;
}

static bool note_growth(struct op_live_map *map, const struct stat *status)
{
	struct op_map_history *history = &map->history;
	if (history->growths.count == MOST_GROWTHS) { /* the older half becomes one */
		op_vec_splice(&history->growths, 0, MOST_GROWTHS / 2, 0);
		history->growths.items[0].earliest_ns = 0;
	}
	struct op_map_growth growth = { (uint64_t)status->st_size, history->to_ns,
					written_by_ns(map, status) };
	if (!history->growths.count) {
		growth.earliest_ns = 0;
		map->written_ns = growth.latest_ns;
	}
	return !op_vec_push(&history->growths, growth);
}

/* False if the history could not be brought up to date. */
static bool update_history(struct op_live_map *map, int new_fd, const struct stat *status)
{
	if (map->fd >= 0 && (new_fd >= 0 || !still_holds_what_was_seen(map)))
		start_again(map, status);
	if (new_fd >= 0) {
		op_close_scoped(&map->fd);
		map->fd = new_fd;
		if (!is_newer_than_process(&map->writer, status))
			map->history.first_byte = (uint64_t)(map->seen.st_size = status->st_size);
	}
	if (status->st_size > map->seen.st_size && !note_growth(map, status))
		return false;
	map->seen = *status;
	map->fingerprint = fingerprint_of(map->fd, status->st_size);
	return true;
}

/* A file grows a page at a time during one write, and a map that ends in the middle of a line is
 * taken to be buffered. On tmpfs and ext4, seeking to a hole waits for the write. That needs a
 * descriptor of its own, since a worker may be reading through a copy of `fd`. */
static void await_end_of_write(int fd, struct stat *status)
{
	if (!status->st_size || status->st_size % LEAST_PAGE_BYTES)
		return;
	OP_AUTO_CLOSE int own = op_file_reopen(fd, O_RDONLY);
	const off_t end = own < 0 ? -1 : lseek(own, status->st_size - 1, SEEK_HOLE);
	if (end > status->st_size && !fstat(fd, status))
		status->st_size = OP_MIN(status->st_size, end);
}

/* A process of root's may become another user before it writes its map. */
static void follow_owner(struct op_live_map *map)
{
	struct op_thread_status status;
	if (op_thread_status_read("", map->writer.pid, map->writer.pid, &status) &&
	    is_alive(map->memory_fd))
		map->writer.owner = status.file_uid;
}

static void poll_while_running(struct op_live_map *map)
{
	/* The file is checked last, so that the process's final writes are not missed. */
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	const bool alive = is_alive(map->memory_fd);
	if (alive && map->fd < 0 && !map->writer.owner)
		follow_owner(map);
	OP_AUTO_CLOSE int new_fd = open_if_new(map);
	struct stat status = map->seen;
	const int fd = new_fd >= 0 ? new_fd : map->fd;
	if (fd >= 0)
		(void)fstat(fd, &status);
	const bool changed = new_fd >= 0 || status.st_size != map->seen.st_size ||
			     op_timespec_ns(status.st_mtim) != op_timespec_ns(map->seen.st_mtim);
	if (changed)
		await_end_of_write(fd, &status);
	/* If the pid has been reused already, either process may have made the change. */
	OP_AUTO_CLOSE int successor = changed && !alive ? open_memory(map->writer.pid) : -1;
	if (!changed || (!is_alive(successor) && update_history(map, op_move_fd(&new_fd), &status)))
		map->history.to_ns = now_ns;
	if (alive)
		return;
	close(op_move_fd(&map->tmp_fd));
	if (map->memory_fd >= 0)
		close(op_move_fd(&map->memory_fd));
	map->never_written = !map->history.growths.count;
}

static void poll_map(struct op_live_map *map)
{
	if (map->tmp_fd >= 0)
		poll_while_running(map);
	if (map->tmp_fd < 0 && map->fd >= 0 && !still_holds_what_was_seen(map)) {
		close(op_move_fd(&map->fd));
		map->version++;
	}
}

struct op_live_map *op_live_map_new(const struct op_map_writer *writer, int tmp_fd)
{
	struct op_live_map *map = malloc(sizeof *map);
	if (!map) {
		close(tmp_fd);
		return NULL;
	}
	*map = (struct op_live_map){ .references = 1,
				     .writer = *writer,
				     .tmp_fd = tmp_fd,
				     .memory_fd = open_memory(writer->pid),
				     .fd = -1 };
	pthread_mutex_init(&map->lock, NULL);
	if (!is_alive(map->memory_fd) &&
	    writer->tid) { /* the first thread may end before the rest */
		op_close_scoped(&map->memory_fd);
		map->memory_fd = open_memory(writer->tid);
	}
	poll_map(map);
	map->first_inode = map->fd >= 0 ? map->seen.st_ino : 0;
	return map;
}

void op_live_map_free(struct op_live_map *map)
{
	if (!map || --map->references)
		return;
	op_close_scoped(&map->tmp_fd);
	op_close_scoped(&map->memory_fd);
	op_close_scoped(&map->fd);
	op_map_history_release(&map->history);
	pthread_mutex_destroy(&map->lock);
	free(map);
}

bool op_live_map_poll(struct op_live_map *map)
{
	pthread_mutex_lock(&map->lock);
	poll_map(map);
	const bool running = map->tmp_fd >= 0;
	pthread_mutex_unlock(&map->lock);
	return running;
}

bool op_live_map_exists(struct op_live_map *map)
{
	pthread_mutex_lock(&map->lock);
	poll_map(map);
	const bool exists = map->fd >= 0 && map->history.growths.count;
	pthread_mutex_unlock(&map->lock);
	return exists;
}

int op_live_map_open(struct op_live_map *map, struct op_map_history *history, uint64_t *version)
{
	pthread_mutex_lock(&map->lock);
	poll_map(map);
	const size_t count = map->history.growths.count;
	int fd = -1;
	if (map->fd >= 0 && count && !op_vec_reserve(&history->growths, count)) {
		history->first_byte = map->history.first_byte;
		history->from_ns = map->history.from_ns;
		history->to_ns = map->history.to_ns;
		history->growths.count = count;
		memcpy(history->growths.items, map->history.growths.items,
		       count * sizeof *history->growths.items);
		fd = fcntl(map->fd, F_DUPFD_CLOEXEC, 0);
	}
	*version = map->version;
	pthread_mutex_unlock(&map->lock);
	return fd;
}
