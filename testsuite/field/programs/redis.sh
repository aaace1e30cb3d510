# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# A server and its client on loopback: much of their time is in the kernel, between short sleeps.

needs='redis-server redis-benchmark redis-cli'

prepare() {
	install_part server redis-server
	install_part client redis-benchmark
}

free_port() {
	/usr/bin/python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

run() {
	local server
	port=$(free_port)
	: >server.log
	part server redis-server --bind 127.0.0.1 --port "$port" --save '' --unixsocket control >server.log &
	server=$!
	# Nothing is sent to the port until this server is known to hold it.
	until grep -qi 'ready to accept connections' server.log; do
		kill -0 "$server"
		sleep 0.05
	done
	trap 'redis-cli -s control shutdown' EXIT
	part client redis-benchmark -h 127.0.0.1 -p "$port" -q -n $((40000 * scale)) -P 4 -r 10000 \
		-t set,get,incr,zadd >/dev/null
	redis-cli -s control info commandstats | grep -oE '^cmdstat_(set|get|incr|zadd):calls=[0-9]+' | sort
	trap - EXIT
	redis-cli -s control shutdown
	wait "$server"
}
