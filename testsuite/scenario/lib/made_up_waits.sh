# shellcheck shell=sh
# Made-up sessions with a timeline and waits, for scenarios that source this after made_up.sh.

# waits_head [STEP_MS THINNING]: the start of a script, from 100 to 110 s after boot. `in_app NAME...`
# and `in_kernel NAME...` give the addresses of its functions.
waits_head() {
	cat <<-EOF
		recording 1 0
		span 100 110
		interval 100000 110000 ${1:-1} ${2:-0}
		image app 1 /opt/app
		image kernel 2 /proc/kallsyms
	EOF
	for function in $app_functions; do
		echo "symbol app $(address_of "$function" "$app_functions") 16 $function"
	done
	for function in $kernel_functions; do
		echo "symbol kernel $(address_of "$function" "$kernel_functions") 16 $function"
	done
}

app_functions='main loop handle walk crunch Profile pthread_mutex_lock pthread_cond_wait epoll_wait
	LockAcquire nanosleep fsync write "\%1b%ff</script> StdoutLock::write flock wait4'
kernel_functions='futex_wait ep_poll do_nanosleep folio_wait_bit pipe_write hrtimer_wakeup bio_endio
	try_to_wake_up complete_signal process_backlog __local_bh_enable_ip net_rx_action'

address_of() { # NAME NAMES
	address=4096
	for name in $2; do
		[ "$name" != "$1" ] || break
		address=$((address + 16))
	done
	echo "$address"
}

in_app() { for function; do printf 'app:%s ' "$(address_of "$function" "$app_functions")"; done; }
in_kernel() { for function; do printf 'kernel:%s ' "$(address_of "$function" "$kernel_functions")"; done; }

# as COMMAND THREAD PID TID: who does what follows.
as() {
	printf 'context app\nlabel command %s\nlabel thread %s\nthread %s %s\n' "$@"
}

# runs START_MS MS FUNCTION...: a sample for each millisecond, all in the step of the start.
runs() {
	printf 'event TIMER 0 2 cpu 0 0 1\nlabel mode user\nat %s\nhit %s/%s000000 ' "$1" "$2" "$2"
	shift 2
	in_app "$@"
	printf '\nat -\n'
}

# waits KIND START_MS WOKEN_MS END_MS FLAGS ADDRESS...
waits() {
	printf 'waits\nlabel wait %s\n' "$1"
	shift
	echo "wait $*"
}
