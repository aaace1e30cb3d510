/* The constants of the stored format, which oprofile-session(5) describes. Once released, none may
 * change.
 *
 * A file is a series of fragments. A fragment is a header, chunks and a checksum, and can be read
 * on its own. encode.h writes one; scan.h finds them in a file, fragment.h opens one, and decode.h
 * reads its samples. */
#pragma once

#include <stdint.h>

#define OP_FORMAT_MAGIC "\x89OPS\r\n\x1a\n"
#define OP_FORMAT_MAGIC_BYTES 8
#define OP_FORMAT_VERSION 2
#define OP_FORMAT_HEADER_BYTES 16 /* magic, version, size of the chunks */
#define OP_FORMAT_CHECKSUM_BYTES 8

/* A chunk's tag is twice its type, plus one if a reader must understand it. */
enum op_chunk {
	/* Tables of length-prefixed rows, which others refer to by position. */
	OP_CHUNK_RECORDINGS = 0,
	OP_CHUNK_SPANS = 1,
	OP_CHUNK_EVENTS = 2,
	OP_CHUNK_IMAGES = 3,
	OP_CHUNK_CONTEXTS = 4,
	OP_CHUNK_LEDGER = 5,
	OP_CHUNK_MANIFEST = 6,
	OP_CHUNK_FILES = 7,
	OP_CHUNK_PARTS = 8,

	/* Packed rows. */
	OP_CHUNK_FRAMES = 9,
	OP_CHUNK_COUNTS = 10,
	OP_CHUNK_BRANCHES = 11,
	OP_CHUNK_STACKS = 12,
	OP_CHUNK_SYMBOLS = 13,
	OP_CHUNK_CONTENTS = 14,

	/* Another table. */
	OP_CHUNK_TEXTS = 15,

	/* What the packed rows' periods and offsets are stored relative to. */
	OP_CHUNK_BASES = 16,

	/* The timeline, which a reader may skip: a table in the manifest, and then packed rows. */
	OP_CHUNK_TIMELINE_FILES = 17,
	OP_CHUNK_TRACKS = 18,
	OP_CHUNK_INTERVAL = 19,
	OP_CHUNK_MARKS = 20,
	OP_CHUNK_WAITS = 21,

	/* Zeroes, which make a journal's entry end with a page. */
	OP_CHUNK_PADDING = 22,

	OP_CHUNK_TYPES
};

/* A context has two bits for each label key, which say how its value is stored. */
enum op_label_form {
	OP_LABEL_ABSENT = 0,
	OP_LABEL_NUMBER = 1,
	OP_LABEL_TEXT = 2,     /* as a position in the table of texts */
	OP_LABEL_REPEATED = 3, /* not at all: it is that of the label before it */
};

/* A stored branch has these flags beside those of enum op_branch_flag. */
enum op_stored_branch_flag {
	OP_BRANCH_ELSEWHERE = 8, /* the target's image is stored */
	OP_BRANCH_JUDGED = 16,   /* `judged` and `mispredicted` are stored */
	OP_BRANCH_ONCE = 32,     /* `taken` is 1, and is not stored */
	OP_BRANCH_SCALED = 64,   /* `count` is stored, since it differs from `taken` */
};

#define OP_BRANCH_STORAGE_FLAGS \
	((uint32_t)(OP_BRANCH_ELSEWHERE | OP_BRANCH_JUDGED | OP_BRANCH_ONCE | OP_BRANCH_SCALED))

/* What is stored of a track. Above these bits is 0 for no stack, or why the stack ends plus one. */
enum op_track_flag {
	OP_TRACK_PID = 1,
	OP_TRACK_TID = 2,    /* it differs from the pid */
	OP_TRACK_PERIOD = 4, /* its usual period differs from that of the track before */
	OP_TRACK_STACK = 8,
};

/* What is stored of a timeline's entry. */
enum op_entry_form {
	OP_ENTRY_TOTAL = 0,     /* a tally */
	OP_ENTRY_SAMPLE = 1,    /* a leaf: it is one sample of the usual period */
	OP_ENTRY_DRAWN = 2,     /* a leaf and a tally: one sample was kept */
	OP_ENTRY_SEVERAL = 3,   /* a leaf, how many were kept, and a tally */
	OP_ENTRY_SAME_LEAF = 4, /* added to those: the leaf is the track's last in this chunk */
	OP_ENTRY_FORMS = 8,
};

/* What is stored of a wait. Above these bits is its enum op_wait_flag. */
enum op_stored_wait_flag {
	OP_STORED_WAIT_WOKEN = 1,
	OP_STORED_WAIT_WAKER = 2,
	OP_STORED_WAIT_HOLDER = 4,
	OP_STORED_WAIT_FLAGS = 8,
};

/* Limits. A writer refuses to pass them, and to a reader more is malformed. */
#define OP_MOST_FRAGMENT_BYTES (UINT32_C(1) << 28)
#define OP_MOST_ROWS (UINT32_C(1) << 22) /* in one table of one fragment, and frames */
#define OP_MOST_EVENTS 4096              /* in a session */
#define OP_MOST_STACK_DEPTH 16384
#define OP_MOST_STRINGS 256     /* an image's paths, a recording's notes */
#define OP_MOST_SECTIONS 65536  /* an image's segments, and its anchors */
#define OP_MOST_SHARED_START 63 /* bytes that a text takes from the one before it */
#define OP_MOST_SHARED_END 15
#define OP_MOST_SEQUENCE (UINT64_C(1) << 62)
#define OP_MOST_TIME_NS (UINT64_C(1) << 62) /* on a timeline */
