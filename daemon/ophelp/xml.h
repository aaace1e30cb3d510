/* Writes the list of events as XML, valid against doc/ophelp.xsd. */
#pragma once

#include "libop/events/machine.h"

OP_MUST_CHECK struct op_error *op_help_xml(const struct op_machine *machine, struct op_buffer *out);
