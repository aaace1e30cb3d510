# shellcheck shell=sh
# Made-up sessions, whose reports are known to the last digit.

# record [NAME] <<EOF: adds a recording to a session. tools/make-session.c describes the script.
# shellcheck disable=SC2120 # the name is optional
record() {
	mkdir -p "$SESSION/samples"
	"$OP_BUILD/testsuite/tools/make-session" "$SESSION/samples/${1:-current}"
}

# assemble OUTPUT SOURCE_NAME FUNCTION...: an ELF file for this machine, whatever it is. The Nth
# function is at 0x1000 + (N - 1) * 0x100 on line 10 * N, and its second half on the next line.
assemble() {
	assembled=$1
	printf '.file 1 "/src/%s"\n.text\n' "$2" >fixture.s
	shift 2
	line=0
	for function; do
		line=$((line + 10))
		cat <<-EOF
			.type $function, %function
			$function:
			.loc 1 $line
			nop
			.balign 0x80
			.loc 1 $((line + 1))
			nop
			.balign 0x100
			.size $function, 0x100
		EOF
	done >>fixture.s
	"${WORKLOAD_CC:-cc}" -nostdlib -shared -Wl,-Ttext=0x1000,--build-id -o "$assembled" fixture.s
}

# demo_head [SEPARATE [ID]]: the start of a script, with the images demo, mix and kernel.
demo_head() {
	[ -e demo ] || assemble demo demo.cc main walk crunch _ZN3geo4areaEi
	[ -e libmix.so ] || assemble libmix.so mix.c mix_hash
	cat <<-EOF
		recording ${2:-1} ${1:-0}
		span 100 160
		file demo demo
		file mix libmix.so
		image kernel 2 /proc/kallsyms
		symbol kernel 0x100 0x40 clear_page
		symbol kernel 0x200 0x40 _raw_spin_unlock_irqrestore
		context demo
	EOF
}

# record_demo [SEPARATE]: 1000 samples of demo, its library and the kernel.
# shellcheck disable=SC2120 # the separation is optional
record_demo() {
	record <<-EOF
		$(demo_head "${1:-0}")
		event CPU_CYCLES 100000 1
		hit 100 demo:0x1200
		hit 400 demo:0x1280
		hit 125 demo:0x1300
		hit 350 mix:0x1000
		hit 25 kernel:0x110
	EOF
}

# expect_rows ARGUMENT... <<EOF: all that opreport prints after its preamble.
expect_rows() {
	expect_exit 0 opreport --session-dir="$SESSION" "$@" </dev/null
	grep -avE '^(CPU:|Counted|Profiling|Processes|Samples on|Note:|Window:) ' out >rows || :
	expect_text rows
}

# expect_refusal PATTERN ARGUMENT...: opreport fails with a cause and a next step.
expect_refusal() {
	refusal=$1
	shift
	expect_exit 1 opreport --session-dir="$SESSION" "$@"
	expect_empty out
	expect_match err "$refusal"
	expect_match err '^  next: '
}
