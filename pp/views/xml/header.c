#include "pp/views/xml/xml.h"

#include <inttypes.h>

#include "libop/base/clock.h"
#include "libop/base/escape.h"
#include "pp/profile/messages/preamble.h"

static void escape(struct op_buffer *out, const char *text)
{
	static const char special[] = "<>&\"'";
	static const char *const entities[] = { "&lt;", "&gt;", "&amp;", "&quot;", "&apos;" };
	while (*text) {
		const size_t length = op_escape_printable_length(text);
		const char *found = strchr(special, *text);
		if (found)
			op_buffer_printf(out, "%s", entities[found - special]);
		else if (length)
			op_buffer_append(out, text, length);
		else
			op_buffer_printf(out, "\\x%02x", (unsigned char)*text);
		text += length ? length : 1;
	}
}

void op_xml_attribute(struct op_buffer *out, const char *name, const char *value)
{
	op_buffer_printf(out, " %s=\"", name);
	escape(out, value);
	op_buffer_u8(out, '"');
}

/* The list ends after `most` words, or with NULL. Nothing is written for an empty one. */
static void write_list(struct op_buffer *out, const char *name, char *const *words, size_t most)
{
	if (!most || !words || !*words)
		return;
	op_buffer_printf(out, " %s=\"", name);
	for (size_t i = 0; i < most && words[i]; i++) {
		op_buffer_printf(out, "%s", i ? "," : "");
		escape(out, words[i]);
	}
	op_buffer_u8(out, '"');
}

static void write_options(struct op_buffer *out, const struct op_report_options *options)
{
	const struct op_strings *sessions = &options->specs.spec.values[OP_TAG_SESSION];
	op_buffer_printf(out, "<options");
	write_list(out, "session", sessions->items, sessions->count);
	op_buffer_printf(out, "%s%s%s%s",
			 options->has[OP_OPTION_DEBUG_INFO] ? " debuginfo=\"true\"" : "",
			 options->has[OP_OPTION_DETAILS] ? " details=\"true\"" : "",
			 options->request.exclude_dependent ? " excludedependent=\"true\"" : "",
			 options->has[OP_OPTION_REVERSE_SORT] ? " reversesort=\"true\"" : "");
	write_list(out, "excludesymbols", options->view.exclude, SIZE_MAX);
	write_list(out, "includesymbols", options->view.include, SIZE_MAX);
	write_list(out, "imagepath", (char *const *)options->common.search.image_paths, SIZE_MAX);
	write_list(out, "merge", options->view.merge, SIZE_MAX);
	op_buffer_printf(out, "/>\n");
}

/* Classes name events by number, so a timer beside other events is listed as one. */
static void write_setup(struct op_buffer *out, const struct op_xml_table *table)
{
	op_buffer_printf(out, "<setup>\n");
	for (size_t i = 0; i < table->events.count; i++) {
		const struct op_event *event = table->events.items[i];
		if (table->events.count == 1 && event->sampling == OP_SAMPLING_TIMER) {
			op_buffer_printf(out, "<timersetup rtcinterrupts=\"0\"/>\n");
			break;
		}
		op_buffer_printf(out, "<eventsetup id=\"%zu\"", i);
		op_xml_attribute(out, "eventname", event->name);
		op_buffer_printf(out, " unitmask=\"%" PRIu64 "\" setupcount=\"%" PRIu64 "\"/>\n",
				 event->unit_mask,
				 op_event_is_wait(event) ? OP_MILLISECOND_NS : event->count);
	}
	op_buffer_printf(out, "</setup>\n");
}

static void write_classes(struct op_buffer *out, const struct op_xml_table *table)
{
	if (table->classes.count < 2)
		return;
	op_buffer_printf(out, "<classes>\n");
	OP_VEC_EACH(class, &table->classes) {
		op_buffer_printf(out, "<class name=\"c%" PRIu32 "\"",
				 op_table_id(&table->classes, class));
		if (class->key.cpu != OP_NONE)
			op_buffer_printf(out, " cpu=\"%" PRIu32 "\"", class->key.cpu);
		if (table->events.count > 1)
			op_buffer_printf(out, " event=\"%" PRIu32 "\" mask=\"%" PRIu64 "\"",
					 class->key.event,
					 table->events.items[class->key.event]->unit_mask);
		op_buffer_printf(out, "/>\n");
	}
	op_buffer_printf(out, "</classes>\n");
}

void op_xml_header(struct op_report *report, const struct op_xml_table *table)
{
	struct op_buffer *out = &report->text;
	const struct op_recording *recording = op_profile_recording(report->profile);
	op_buffer_printf(out, "<?xml version=\"1.0\" encoding=\"UTF-8\" ?>\n"
			      "<profile schemaversion=\"3.1\" title=\"opreport");
	OP_VEC_EACH(word, &report->options->command_line) {
		op_buffer_u8(out, ' ');
		escape(out, *word);
	}
	op_buffer_u8(out, '"');
	op_xml_attribute(out, "cputype", op_profile_cpu_name(report->profile));
	op_xml_attribute(out, "processor", recording->cpu_type ? recording->cpu_type : "unknown");
	op_buffer_printf(out, " mhz=\"%.3f\"", recording->cpu_khz / 1000.0);

	uint64_t cpus = 0;
	OP_VEC_EACH(class, &table->classes)
		if (class->key.cpu != OP_NONE)
			cpus = OP_MAX(cpus,
				      OP_MAX(recording->cpu_count, (uint64_t) class->key.cpu + 1));
	if (cpus)
		op_buffer_printf(out, " separatedcpus=\"%" PRIu64 "\"", cpus);
	op_buffer_printf(out, ">\n");
	write_options(out, report->options);
	write_setup(out, table);
	write_classes(out, table);
}
