# shellcheck shell=sh
# Tiny binaries for other machines.

# cross_assemble OUTPUT TRIPLET [FLAG] <<EOF: one instruction a line, at 0x1000. "@NAME" starts a
# function. FLAG goes to the assembler and the linker. The source stays, as OUTPUT.s.
cross_assemble() {
	needs_program "$2-as" "$2-ld"
	awk 'function close_function() { if (name) print ".size " name ", . - " name }
		/^@/ { close_function(); name = substr($0, 2)
			print ".globl " name; print ".type " name ", %function"; print name ":"; next }
		{ print }
		END { close_function() }' >"$1.s"
	"$2-as" -g ${3:+"$3"} -o "$1.o" "$1.s"
	"$2-ld" ${3:+"$3"} -Ttext=0x1000 -e 0x1000 --build-id -o "$1" "$1.o"
}

# record_in FILE [SEPARATE] <<EOF: more of a script, in which the file is the image "it".
record_in() {
	record <<-EOF
		recording 1 ${2:-0}
		span 100 160
		event CPU_CYCLES 100000 1
		file it $1
		context it
		$(cat)
	EOF
}
