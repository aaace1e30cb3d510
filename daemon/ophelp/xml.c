#include "daemon/ophelp/xml.h"

#include <inttypes.h>

#include "libop/base/escape.h"
#include "libop/events/list.h"

struct document {
	struct op_buffer *out;
	struct op_strings *written; /* big and little cores share most names */
	uint32_t all_counters;
};

static void put_attribute(struct op_buffer *out, const char *name, const char *value)
{
	OP_LOCAL(op_buffer) printable = { 0 };
	op_escape_text(&printable, value);
	out->failed |= printable.failed;
	op_buffer_printf(out, " %s=\"", name);
	for (const char *at = op_buffer_text(&printable); *at; at++) {
		if (strchr("<>&\"", *at))
			op_buffer_printf(out, "&#%d;", *at);
		else
			op_buffer_u8(out, (uint8_t)*at);
	}
	op_buffer_u8(out, '"');
}

static void put_masks(struct op_buffer *out, const op_pfm_mask_list *masks)
{
	uint64_t usual = 0;
	OP_VEC_EACH(mask, masks)
		usual |= mask->is_default ? mask->value : 0;
	op_buffer_printf(out, "\t\t<unit_masks default=\"%" PRIu64 "\" category=\"exclusive\">\n",
			 usual);
	OP_VEC_EACH(mask, masks) {
		op_buffer_printf(out, "\t\t\t<unit_mask mask=\"%" PRIu64 "\"", mask->value);
		put_attribute(out, "name", mask->name);
		put_attribute(out, "desc", mask->description);
		op_buffer_printf(out, "/>\n");
	}
	op_buffer_printf(out, "\t\t</unit_masks>\n");
}

static struct op_error *put_event(void *context, const struct op_listed_event *event)
{
	struct document *document = context;
	if (!event->masks.count && op_strings_contain(document->written, event->name))
		return NULL;
	struct op_buffer *out = document->out;
	op_buffer_printf(out, "\t<event");
	put_attribute(out, "event_name", event->name);
	put_attribute(out, "desc", event->description);
	op_buffer_printf(out, " counter_mask=\"%" PRIu32 "\" min_count=\"%" PRIu64 "\"%s>\n",
			 event->counter_mask ? event->counter_mask : document->all_counters,
			 event->minimum, event->masks.count ? "" : "/");
	if (event->masks.count) {
		put_masks(out, &event->masks);
		op_buffer_printf(out, "\t</event>\n");
	}
	return op_strings_add(document->written, event->name);
}

struct op_error *op_help_xml(const struct op_machine *machine, struct op_buffer *out)
{
	op_buffer_printf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
			      "<help_events schemaversion=\"2.0\">\n\t<header");
	put_attribute(out, "title", machine->name);
	put_attribute(out, "doc", "See oprofile-events(5)");
	op_buffer_printf(out, "/>\n");

	OP_LOCAL(op_strings) written = { 0 };
	struct document document = { .out = out, .written = &written, .all_counters = 1 };
	OP_VEC_EACH(core, &machine->cores) {
		if (core->counters)
			document.all_counters = UINT32_MAX >> (32 - core->counters);
		OP_TRY(op_events_visit(machine, core, put_event, &document));
	}
	OP_TRY(op_events_visit(machine, NULL, put_event, &document));
	op_buffer_printf(out, "</help_events>\n");
	return op_buffer_check(out);
}
