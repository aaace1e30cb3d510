/* The start of the document that --xml writes: the machine, the options, the events and the
 * classes. The rest of the document uses op_xml_attribute() too. */
#pragma once

#include "pp/views/xml/table.h"

/* Appends ` name="value"`. What XML cannot hold becomes \xNN. */
void op_xml_attribute(struct op_buffer *out, const char *name, const char *value);

/* All up to the first binary or process. It leaves <profile> open. */
void op_xml_header(struct op_report *report, const struct op_xml_table *table);
