# shellcheck shell=bash disable=SC2034,SC2154 # doc/testing.md lists a program's variables
# A threaded media pipeline, with a hundred libraries and hand-written assembly: one ffmpeg filters
# and encodes, and another decodes.

needs=ffmpeg
without_tables='libav|libsw' # their assembly

prepare() {
	install_part encoder ffmpeg
	install_part decoder ffmpeg
}

run() {
	part encoder ffmpeg -v error -nostdin -f lavfi -i "testsrc2=size=640x360:duration=$((4 * scale))" \
		-filter_threads 2 -vf unsharp -threads 3 -c:v mpeg4 -q:v 3 -f nut - |
		part decoder ffmpeg -v error -threads 3 -f nut -i - -f md5 -
}
