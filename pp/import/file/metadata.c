#include "pp/import/file/metadata.h"

#include "pp/import/file/stream.h"

enum {
	MOST_EVENTS = 4096,
	FIRST_ATTR_BYTES = 64,
	BUILD_ID_BYTES = 20,

	EVENT_UPDATE_NAME = 2,
	MISC_BUILD_ID_SIZE = 1 << 15
};

void op_metadata_release(struct op_metadata *metadata)
{
	OP_VEC_EACH(event, &metadata->events)
		free(event->name);
	op_vec_release(&metadata->events);
	op_table_release(&metadata->ids);
	op_table_release(&metadata->build_ids);
	op_vec_release(&metadata->pmus);
	op_strings_release(&metadata->simpleperf.event_types);
	op_simpleperf_symbols_release(&metadata->simpleperf.symbols);
	op_recording_release(&metadata->recording);
}

/* Bit-fields fill their word from the other end on a machine of the other byte order. */
static uint64_t mirror(uint64_t bits)
{
	uint64_t mirrored = 0;
	for (unsigned i = 0; i < 64; i++)
		mirrored |= (bits >> i & 1) << (63 - i);
	return mirrored;
}

/* An older attr is shorter, and what it lacks reads as zero. */
static struct op_perf_attr read_attr(struct op_cursor in)
{
	struct op_perf_attr attr = { .type = op_cursor_u32(&in) };
	attr.size = op_cursor_u32(&in);
	attr.config = op_cursor_u64(&in);
	attr.sample_period = op_cursor_u64(&in);
	attr.sample_type = op_cursor_u64(&in);
	attr.read_format = op_cursor_u64(&in);
	attr.flags = in.swap ? mirror(op_cursor_u64(&in)) : op_cursor_u64(&in);
	op_cursor_u64(&in); /* the watermark, and the kind of breakpoint */
	attr.config1 = op_cursor_u64(&in);
	attr.config2 = op_cursor_u64(&in);
	attr.branch_sample_type = op_cursor_u64(&in);
	attr.sample_regs_user = op_cursor_u64(&in);
	op_cursor_u64(&in); /* the size of the user stack, and the clock */
	attr.sample_regs_intr = op_cursor_u64(&in);
	return attr;
}

static struct op_error *add_id(struct op_metadata *metadata, uint64_t id, size_t event)
{
	struct op_perf_id *row = op_table_put(&metadata->ids, &id);
	if (!row)
		return op_error_no_memory();
	row->event = (uint32_t)event;
	return NULL;
}

struct op_error *op_metadata_add_event(struct op_metadata *metadata, struct op_cursor attr,
				       struct op_cursor ids)
{
	if (attr.left < FIRST_ATTR_BYTES)
		return op_error_new("the description of an event is damaged");
	if (metadata->events.count == MOST_EVENTS)
		return op_error_new("it has more than %d events", MOST_EVENTS);
	struct op_perf_event event = { .attr = read_attr(attr),
				       .number = OP_NONE,
				       .id_count = (uint32_t)(ids.left / sizeof(uint64_t)) };
	event.layout = op_perf_layout_of(&event.attr);
	/* perf puts build-ids in the mappings that it makes up or rewrites, under any event. */
	event.layout.build_ids = true;
	OP_TRY(op_vec_push(&metadata->events, event));

	while (ids.left >= sizeof(uint64_t))
		OP_TRY(add_id(metadata, op_cursor_u64(&ids), metadata->events.count - 1));
	return NULL;
}

bool op_perf_event_is_off_cpu(const struct op_perf_event *event)
{
	return event->attr.type == OP_PERF_TYPE_SOFTWARE &&
	       event->attr.config == OP_PERF_SW_BPF_OUTPUT &&
	       (!event->name || op_text_starts_with(event->name, "offcpu-time"));
}

static struct op_error *name_event(struct op_metadata *metadata, uint64_t id, const char *name)
{
	const struct op_perf_id *row = op_table_find(&metadata->ids, &id);
	return row && *name ? op_text_set(&metadata->events.items[row->event].name, name) : NULL;
}

/* In a pipe, a build-id comes before the samples that it is for, and replaces an earlier one. The
 * table of a file does not say which of a path's builds ran where, as in two containers. */
static struct op_error *add_build_id(struct op_metadata *metadata, uint16_t misc,
				     struct op_cursor body, bool replaces)
{
	uint8_t id[BUILD_ID_BYTES + 4];
	op_cursor_u32(&body);
	op_cursor_copy(&body, id, sizeof id);
	const char *path = op_cursor_string(&body);
	const size_t size = misc & MISC_BUILD_ID_SIZE ? id[BUILD_ID_BYTES] : BUILD_ID_BYTES;
	if (body.failed || size > BUILD_ID_BYTES)
		return op_error_new("its list of build-ids is damaged");

	static const uint8_t none[BUILD_ID_BYTES];
	if (op_perf_is_guest(misc) || !memcmp(id, none, size))
		return NULL;
	struct op_identity identity = { 0 };
	op_identity_set_build_id(&identity, id, size);
	const struct op_digest key = op_digest_of(path, strlen(path));
	const bool is_new = !op_table_find(&metadata->build_ids, &key);
	struct op_perf_build_id *row = op_table_put(&metadata->build_ids, &key);
	if (!row)
		return op_error_no_memory();
	if (is_new || replaces)
		row->identity = identity;
	else if (memcmp(row->identity.build_id, identity.build_id, BUILD_ID_BYTES) != 0)
		row->identity = (struct op_identity){ 0 };
	return NULL;
}

struct op_identity op_metadata_identity(const struct op_metadata *metadata, const char *path)
{
	const struct op_digest key = op_digest_of(path, strlen(path));
	const struct op_perf_build_id *row = op_table_find(&metadata->build_ids, &key);
	return row ? row->identity : (struct op_identity){ 0 };
}

/* Each of the readers below leaves `in` failed if the feature is damaged. */

/* A length, and that many bytes of text and padding. */
static const char *take_text(struct op_cursor *in)
{
	struct op_cursor field = op_cursor_split(in, op_cursor_u32(in));
	return op_cursor_string(&field);
}

static struct op_error *keep_text(struct op_cursor *in, char **text)
{
	const char *value = take_text(in);
	return *value ? op_text_set(text, value) : NULL;
}

static struct op_error *read_build_ids(struct op_metadata *metadata, struct op_cursor *in)
{
	struct op_perf_header header;
	struct op_cursor body;
	while (in->left && op_perf_next_record(in, &header, &body))
		OP_TRY(add_build_id(metadata, header.misc, body, false));
	return NULL;
}

static struct op_error *read_event_names(struct op_metadata *metadata, struct op_cursor *in)
{
	const uint32_t count = op_cursor_u32(in);
	const uint32_t attr_bytes = op_cursor_u32(in);
	for (uint32_t i = 0; i < count && !in->failed; i++) {
		op_cursor_take(in, attr_bytes);
		const uint32_t id_count = op_cursor_u32(in);
		const char *name = take_text(in);
		struct op_cursor ids = op_cursor_split(in, id_count * (uint64_t)sizeof(uint64_t));
		if (id_count)
			OP_TRY(name_event(metadata, op_cursor_u64(&ids), name));
		else if (i < metadata->events.count && *name)
			OP_TRY(op_text_set(&metadata->events.items[i].name, name));
	}
	return NULL;
}

static struct op_error *read_pmu_names(struct op_metadata *metadata, struct op_cursor *in)
{
	for (uint32_t left = op_cursor_u32(in); left && !in->failed; left--) {
		struct op_perf_pmu pmu = { .type = op_cursor_u32(in) };
		OP_SET_TEXT(pmu.name, "%s", take_text(in));
		OP_TRY(op_vec_push(&metadata->pmus, pmu));
	}
	return NULL;
}

static void read_clock(struct op_metadata *metadata, struct op_cursor *in)
{
	const uint32_t version = op_cursor_u32(in);
	op_cursor_u32(in); /* which clock the records carry */
	const uint64_t wall_ns = op_cursor_u64(in);
	metadata->wall_offset_ns = (int64_t)(wall_ns - op_cursor_u64(in));
	metadata->has_wall_clock = version == 1 && !in->failed;
}

static struct op_error *read_feature(struct op_metadata *metadata, uint64_t feature,
				     struct op_cursor *in)
{
	struct op_recording *recording = &metadata->recording;
	switch (feature) {
	case OP_FEATURE_TRACING_DATA:
		if (!op_tracing_data_read(*in, &metadata->sched_formats))
			op_cursor_fail(in);
		return NULL;
	case OP_FEATURE_BUILD_ID:
		return read_build_ids(metadata, in);
	case OP_FEATURE_HOSTNAME:
		return keep_text(in, &recording->hostname);
	case OP_FEATURE_OS_RELEASE:
		return keep_text(in, &recording->kernel_release);
	case OP_FEATURE_VERSION:
		free(recording->recorder);
		recording->recorder = op_text_format("perf %s", take_text(in));
		return NULL;
	case OP_FEATURE_ARCH:
		return keep_text(in, &recording->architecture);
	case OP_FEATURE_CPU_COUNT:
		recording->cpu_count = op_cursor_u32(in);
		metadata->online_cpu_count = in->left ? op_cursor_u32(in) : 0;
		return NULL;
	case OP_FEATURE_CPU_NAME:
		return keep_text(in, &recording->cpu_name);
	case OP_FEATURE_EVENT_NAMES:
		return read_event_names(metadata, in);
	case OP_FEATURE_PMU_NAMES:
		return read_pmu_names(metadata, in);
	case OP_FEATURE_SAMPLE_TIMES:
		op_cursor_u64(in);
		metadata->last_sample_ns = op_cursor_u64(in);
		if (metadata->last_sample_ns > INT64_MAX) /* an off-CPU sample's made-up time */
			metadata->last_sample_ns = 0;
		return NULL;
	case OP_FEATURE_COMMAND_LINE:
		for (uint32_t left = op_cursor_u32(in); left && !in->failed; left--)
			metadata->switches_output |=
				op_text_starts_with(take_text(in), "--switch-output");
		return NULL;
	case OP_FEATURE_META_INFO:
		return op_simpleperf_read_meta_info(&metadata->simpleperf, in, recording);
	case OP_FEATURE_FILE:
	case OP_FEATURE_FILE_2:
		return op_simpleperf_symbols_read(&metadata->simpleperf.symbols,
						  (enum op_simpleperf_feature)feature, in);
	case OP_FEATURE_CLOCK:
		read_clock(metadata, in);
		return NULL;
	default:
		return NULL;
	}
}

bool op_metadata_wants_feature(uint64_t feature)
{
	return (feature >= OP_FEATURE_TRACING_DATA && feature <= OP_FEATURE_CPU_NAME) ||
	       feature == OP_FEATURE_EVENT_NAMES || feature == OP_FEATURE_PMU_NAMES ||
	       feature == OP_FEATURE_COMMAND_LINE || feature == OP_FEATURE_CLOCK ||
	       feature == OP_FEATURE_SAMPLE_TIMES || feature == OP_FEATURE_META_INFO ||
	       feature == OP_FEATURE_FILE || feature == OP_FEATURE_FILE_2;
}

struct op_error *op_metadata_add_feature(struct op_metadata *metadata, uint64_t feature,
					 struct op_cursor bytes)
{
	if (!bytes.left) /* perf could not find out */
		return NULL;
	OP_TRY(read_feature(metadata, feature, &bytes));
	return bytes.failed ? op_error_new("its feature %u is damaged", (unsigned)feature) : NULL;
}

/* simpleperf merge gives the ids of each further file, and a CPU that comes online has new ones. */
static struct op_error *add_later_ids(struct op_metadata *metadata, struct op_cursor in)
{
	for (uint64_t left = op_cursor_u64(&in); left && !in.failed; left--) {
		const uint64_t event = op_cursor_u64(&in);
		const uint64_t id = op_cursor_u64(&in);
		if (!in.failed && event < metadata->events.count)
			OP_TRY(add_id(metadata, id, (size_t)event));
	}
	return NULL;
}

struct op_error *op_metadata_add_record(struct op_metadata *metadata,
					const struct op_perf_header *header, struct op_cursor body)
{
	switch (header->type) {
	case OP_TOOL_ATTR: {
		const uint32_t size = read_attr(body).size;
		const struct op_cursor attr =
			op_cursor_split(&body, size ? size : FIRST_ATTR_BYTES);
		return op_metadata_add_event(metadata, attr, body);
	}
	case OP_TOOL_FEATURE: {
		const uint64_t feature = op_cursor_u64(&body);
		return op_metadata_add_feature(metadata, feature, body);
	}
	case OP_TOOL_EVENT_UPDATE: {
		const bool is_name = op_cursor_u64(&body) == EVENT_UPDATE_NAME;
		const uint64_t id = op_cursor_u64(&body);
		return is_name ? name_event(metadata, id, op_cursor_string(&body)) : NULL;
	}
	case OP_TOOL_BUILD_ID:
		return add_build_id(metadata, header->misc, body, true);
	case OP_TOOL_THREAD_MAP: /* a count, and the first pid */
		metadata->has_all_threads =
			op_cursor_u64(&body) == 1 && (uint32_t)op_cursor_u64(&body) == UINT32_MAX;
		return NULL;
	case OP_SIMPLEPERF_RECORD_TRACING_DATA:
		op_cursor_u32(&body); /* its size */
		op_tracing_data_read(body, &metadata->sched_formats);
		return NULL;
	case OP_TOOL_TRACING_DATA:
		op_tracing_data_read(body, &metadata->sched_formats);
		return NULL;
	case OP_SIMPLEPERF_RECORD_EVENT_ID:
		return add_later_ids(metadata, body);
	default:
		return NULL;
	}
}
