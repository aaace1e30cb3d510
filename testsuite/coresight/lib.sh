# shellcheck shell=sh
# Recordings of CoreSight trace, made from what qemu-user saw a program run. Needs trace.sh.

# list_steps BINARY: makes BINARY.steps, in which objdump says what each instruction is to a trace
# unit. See program.h for the letters.
list_steps() {
	objdump -dz "$1" | awk -F '\t' '
		/file format/ { wide = /aarch64/ }
		$1 !~ /^ *[0-9a-f]+:$/ { next }
		{
			gsub(/[ :]/, "", $1); sub(/ +$/, "", $2); sub(/\.[nw]$/, "", $3)
			when = "(eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?$"
			kind = "."
			if ($3 ~ "^(b\\.?|blx?)" when || $3 ~ /^(b\.|[ct]bn?z)/)
				kind = $4 ~ /</ ? "d" : "i"
			else if ($3 ~ /^(br|blr|ret|bx|tb[bh])/ ||
				!wide && ($3 ~ /^(pop|ldm)/ && $4 ~ /pc}/ || $3 ~ /^(ldr|mov|add|sub)/ && $4 ~ /^pc,/))
				kind = "i"
			else if ($3 ~ /^(isb|svc|eret)/)
				kind = $3 == "isb" ? "b" : substr($3, 1, 1)
			print $1, (length($2) == 4 ? 2 : 4), kind (length($2) == 8 ? "" : "t") \
				($3 ~ "^bl[rx]?" when ? "l" : "") (wide && $3 ~ /^(bl?r?|ret)$/ ? "a" : "")
		}' >"$1.steps"
}

# run_traced ARCH BINARY [ARGUMENT...]: leaves beside a static BINARY what make-etm needs.
run_traced() {
	trace addresses "$@" >"$2.ran"
	list_steps "$2"
}

make_etm() {
	"$OP_BUILD/testsuite/coresight/make-etm" "$@"
}
