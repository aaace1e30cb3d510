# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# A parallel build: make, and GCC's driver, compiler and assembler, each of them short-lived.

needs='make gcc as'

prepare() {
	install_part build make gcc "$(gcc -print-prog-name=cc1)" as
	cat >Makefile <<-END
		VPATH = $OP_SOURCE/libop/base
		CC = gcc -B$PWD/parts/build/bin/ -B$(dirname "$(gcc -print-libgcc-file-name)")/
		CFLAGS = -O2 -w -I$OP_SOURCE -include $OP_BUILD/config.h
		all: \$(patsubst %.c,%.o,\$(notdir \$(wordlist 1,6,\$(sort \$(wildcard \$(VPATH)/*.c)))))
	END
}

run() {
	SOURCE_DATE_EPOCH=0 MAKEFLAGS='' part build repeat "$scale" make -sB -j4
	cksum ./*.o
}
