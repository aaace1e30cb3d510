/* freeze PID: holds that thread until this is killed, and says "frozen" or "refused". Unlike
 * SIGSTOP, this looks to others like a process that is merely slow. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const pid_t pid = argc > 1 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	const int refused = ptrace(PTRACE_SEIZE, pid, NULL, NULL) ||
			    ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) ||
			    waitpid(pid, NULL, __WALL) != pid;
	puts(refused ? "refused" : "frozen");
	if (fflush(stdout) || refused)
		return 1;
	return pause();
}
