/* What the files of --xml share. table.c adds the samples up as one tree of rows, which nests as
 * the elements do. header.c starts the document, and xml.c walks table->children from OP_NONE.
 *
 * Processes and threads are elements in the XML, so they are rows here. The columns of a row are
 * not the profile's, but the XML's classes: an event on a CPU. */
#pragma once

#include "pp/views/view.h"

/* In a row's key, in place of the owner. The comment is its subject. */
enum op_xml_level {
	OP_XML_BINARY,  /* an image */
	OP_XML_PROCESS, /* tgid << 32 | the application's image */
	OP_XML_THREAD,  /* a tid */
	OP_XML_MODULE,  /* an image */
	OP_XML_SYMBOL,  /* a function */
	OP_XML_DETAIL,  /* an offset */
	OP_XML_CALLER,  /* a function */
	OP_XML_CALLEE,  /* a function */
};

struct op_xml_class {
	struct op_xml_class_key {
		uint32_t event; /* a position in `events` */
		uint32_t cpu;
	} key;
	struct op_tally total;
	const struct op_column *column; /* one of those in it, for how samples are weighed */
};

struct op_xml_table {
	OP_VEC(const struct op_event *) events;
	OP_TABLE(struct op_xml_class) classes;
	struct op_rows rows;
	struct op_children children;
	bool by_process;
	uint32_t *column_classes;
};

/* *table starts as zeroes, and is released by the caller even after an error. */
OP_MUST_CHECK struct op_error *op_xml_table_build(const struct op_report *report,
						  struct op_xml_table *table);
void op_xml_table_release(struct op_xml_table *table);

/* Appends ` name="value"`. What XML cannot hold becomes \xNN. */
void op_xml_attribute(struct op_buffer *out, const char *name, const char *value);

/* All up to the first binary or process. It leaves <profile> open. */
void op_xml_header(struct op_report *report, const struct op_xml_table *table);
