/* server SCRIPT SEED REQUESTS: worker threads answer requests with a Lua function, and as many
 * client threads send that many each over TCP. Prints a checksum of the answers. */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Lua's own, declared here so that this file can be checked without its source. */
struct lua_State *luaL_newstate(void);
void luaL_openlibs(struct lua_State *state);
int luaL_loadfilex(struct lua_State *state, const char *path, const char *mode);
int lua_pcallk(struct lua_State *state, int arguments, int results, int handler, intptr_t context,
	       void *continuation);
int lua_getglobal(struct lua_State *state, const char *name);
const char *lua_pushlstring(struct lua_State *state, const char *text, size_t size);
const char *lua_tolstring(struct lua_State *state, int index, size_t *size);
void lua_settop(struct lua_State *state, int index);

enum {
	WORKERS = 3
};

static const char *script;
static long requests;

struct party {
	pthread_t thread;
	int socket;
	uint32_t state;
};

static void *serve(void *argument)
{
	const struct party *worker = argument;
	struct lua_State *lua = luaL_newstate();
	luaL_openlibs(lua);
	if (luaL_loadfilex(lua, script, NULL) || lua_pcallk(lua, 0, 0, 0, 0, NULL))
		errx(1, "%s", lua_tolstring(lua, -1, NULL));
	const int poller = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };
	epoll_ctl(poller, EPOLL_CTL_ADD, worker->socket, &event);
	for (char request[512];;) {
		if (epoll_wait(poller, &event, 1, -1) != 1)
			err(1, "epoll_wait");
		const ssize_t got = read(worker->socket, request, sizeof request);
		if (got <= 0)
			return NULL;
		lua_getglobal(lua, "answer");
		lua_pushlstring(lua, request, (size_t)got);
		const int failure = lua_pcallk(lua, 1, 1, 0, 0, NULL);
		size_t size;
		const char *reply = lua_tolstring(lua, -1, &size);
		if (failure || write(worker->socket, reply, size) != (ssize_t)size)
			errx(1, "%s", reply);
		lua_settop(lua, 0);
	}
}

static void *ask(void *argument)
{
	static const char *const actions[] = { "GET /item", "PUT /item", "GET /list", "POST /sum" };
	struct party *client = argument;
	for (long i = 0; i < requests; i++) {
		const uint32_t n = client->state >> 8;
		char reply[4096];
		dprintf(client->socket,
			"%s/%u?price=%u.%u&tag=t%u HTTP/1.1\r\nHost: shop\r\nCookie: id=%x\r\n\r\n",
			actions[n % 4], n / 4 % 200, n % 97, n % 10, n % 13, n);
		const ssize_t got = read(client->socket, reply, sizeof reply);
		if (got <= 0)
			errx(1, "no answer");
		client->state = client->state * 1664525 + 1013904223 + (uint32_t)got;
	}
	close(client->socket);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "give SCRIPT SEED REQUESTS");
	script = argv[1];
	requests = strtol(argv[3], NULL, 10);
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof address;
	const int listener = socket(AF_INET, SOCK_STREAM, 0);
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, size) ||
	    listen(listener, WORKERS) || getsockname(listener, (struct sockaddr *)&address, &size))
		err(1, "cannot listen");

	static struct party workers[WORKERS], clients[WORKERS];
	for (uint32_t i = 0; i < WORKERS; i++) {
		clients[i].state = (uint32_t)strtoul(argv[2], NULL, 10) * WORKERS + i;
		clients[i].socket = socket(AF_INET, SOCK_STREAM, 0);
		if (clients[i].socket < 0 ||
		    connect(clients[i].socket, (struct sockaddr *)&address, size) ||
		    (workers[i].socket = accept(listener, NULL, NULL)) < 0 ||
		    pthread_create(&workers[i].thread, NULL, serve, &workers[i]) ||
		    pthread_create(&clients[i].thread, NULL, ask, &clients[i]))
			err(1, "cannot connect");
	}
	for (size_t i = 0; i < WORKERS; i++) {
		pthread_join(clients[i].thread, NULL);
		pthread_join(workers[i].thread, NULL);
		printf("%08x\n", clients[i].state);
	}
	return 0;
}
