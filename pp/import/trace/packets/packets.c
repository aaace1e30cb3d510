#include "pp/import/trace/packets/packets.h"

#include <inttypes.h>

#include "pp/import/trace/packets/unit_decoder.h"

enum {
	FRAME_BYTES = 16,
	ANY_TRACE_ID = 1 /* for a unit that has its sink to itself */
};

struct parser {
	struct op_unit_decoder decoder;
	struct op_packets *packets;
	dcd_tree_handle_t alone;  /* for its unformatted trace */
	dcd_tree_handle_t framed; /* for all units of the sink of which it is the first */
};

struct op_packets {
	struct op_packets_config config;
	struct op_error *failure; /* on its way out through the library */
	uint64_t generation;      /* of the ids in the framed trees */

	dcd_tree_handle_t tree;           /* of the present run of bytes; NULL between two */
	const struct op_trace_unit *only; /* if not NULL, the others' packets are of no use */
	uint32_t index;

	size_t count;
	struct parser parsers[];
};

const bool op_packets_can_decode = true;

struct op_error *op_packets_new(const struct op_packets_config *config, struct op_packets **out)
{
	const size_t count = config->units->list.count;
	struct op_packets *packets = calloc(1, sizeof *packets + count * sizeof(struct parser));
	if (!packets)
		return op_error_no_memory();
	packets->config = *config;
	packets->count = count;
	for (size_t i = 0; i < count; i++)
		packets->parsers[i] = (struct parser){
			.decoder = { .unit = &config->units->list.items[i],
				     .config = &packets->config,
				     .argument = (char *)config->arguments +
						 i * config->argument_bytes },
			.packets = packets,
		};
	*out = packets;
	return NULL;
}

static void drop_tree(dcd_tree_handle_t *tree)
{
	if (*tree)
		ocsd_destroy_dcd_tree(OP_MOVE(*tree));
}

void op_packets_free(struct op_packets *packets)
{
	for (size_t i = 0; packets && i < packets->count; i++) {
		drop_tree(&packets->parsers[i].alone);
		drop_tree(&packets->parsers[i].framed);
		op_vec_release(&packets->parsers[i].decoder.held);
	}
	free(packets);
}

static void list_packet(const struct parser *parser, ocsd_trc_index_t index, const void *packet)
{
	char text[1024];
	if (ocsd_pkt_str(OCSD_PROTOCOL_ETMV4I, packet, text, sizeof text) == OCSD_OK)
		(void)fprintf(parser->packets->config.listing, "Idx:%" PRIu32 "; ID:%x;\t%s\n",
			      (uint32_t)index, parser->decoder.unit->trace_id, text);
}

/* A sink whose buffer has wrapped writes a barrier, at which the library resets. */
static ocsd_datapath_resp_t take_packet(const void *context, const ocsd_datapath_op_t op,
					const ocsd_trc_index_t index, const void *packet)
{
	struct parser *parser = (struct parser *)context;
	struct op_packets *packets = parser->packets;
	if (packets->failure)
		return OCSD_RESP_FATAL_SYS_ERR;
	if (op == OCSD_OP_RESET)
		packets->failure = op_unit_decoder_cut(&parser->decoder);
	else if (op == OCSD_OP_DATA && packets->config.listing)
		list_packet(parser, index, packet);
	else if (op == OCSD_OP_DATA && (!packets->only || packets->only == parser->decoder.unit))
		packets->failure = op_unit_decoder_take(&parser->decoder, packet);
	return packets->failure ? OCSD_RESP_FATAL_SYS_ERR : OCSD_RESP_CONT;
}

/* The library's C interface gives no packets of ETE under that name. They come from the parser of
 * ETMv4, which takes them as those of version 5, the one that TRCDEVARCH states. */
static uint32_t idr1_of(const struct op_trace_unit *unit)
{
	const uint32_t major = unit->devarch >> 12 & 0xf;
	const uint32_t minor = unit->devarch >> 16 & 0xf;
	return unit->is_ete ? (unit->idr1 & ~UINT32_C(0xff0)) | major << 8 | minor << 4
			    : unit->idr1;
}

static struct op_error *add_parser(dcd_tree_handle_t tree, struct parser *parser, uint8_t trace_id)
{
	const struct op_trace_unit *unit = parser->decoder.unit;
	const ocsd_etmv4_cfg config = { .reg_idr0 = unit->idr0,
					.reg_idr1 = idr1_of(unit),
					.reg_idr2 = unit->idr2,
					.reg_idr8 = unit->idr8,
					.reg_configr = unit->configr,
					.reg_traceidr = trace_id,
					.arch_ver = ARCH_AA64,
					.core_prof = profile_CortexA };
	unsigned char decoder_id = 0;
	ocsd_err_t status = ocsd_dt_create_decoder(
		tree, OCSD_BUILTIN_DCD_ETMV4I, OCSD_CREATE_FLG_PACKET_PROC, &config, &decoder_id);
	if (status == OCSD_OK)
		status = ocsd_dt_attach_packet_callback(tree, decoder_id, OCSD_C_API_CB_PKT_SINK,
							(void *)take_packet, parser);
	if (status == OCSD_OK)
		return NULL;
	char reason[256] = "";
	ocsd_err_str(status, reason, sizeof reason);
	return op_error_new("OpenCSD refuses the trace unit of CPU %" PRIu32 ": %s", unit->cpu,
			    reason);
}

static bool writes_to(const struct op_packets *packets, const struct parser *parser, uint32_t sink)
{
	const struct op_trace_unit *unit = parser->decoder.unit;
	return unit->sink == sink && unit->announced == packets->config.units->any_announced &&
	       OCSD_IS_VALID_CS_SRC_ID(unit->trace_id);
}

static struct op_error *create_framed(struct op_packets *packets, struct parser *first)
{
	first->framed =
		ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED,
				     OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC);
	if (!first->framed)
		return op_error_no_memory();
	bool taken[UINT8_MAX + 1] = { false };
	for (struct parser *parser = first; parser < packets->parsers + packets->count; parser++) {
		const uint8_t trace_id = parser->decoder.unit->trace_id;
		if (!writes_to(packets, parser, first->decoder.unit->sink) || taken[trace_id])
			continue;
		taken[trace_id] = true;
		OP_TRY(add_parser(first->framed, parser, trace_id));
	}
	return NULL;
}

static struct op_error *choose_framed(struct op_packets *packets, const struct op_trace_unit *unit)
{
	if (packets->generation != packets->config.units->generation)
		for (size_t i = 0; i < packets->count; i++)
			drop_tree(&packets->parsers[i].framed);
	packets->generation = packets->config.units->generation;

	struct parser *first = packets->parsers;
	while (first->decoder.unit != unit && !writes_to(packets, first, unit->sink))
		first++;
	if (!first->framed)
		OP_TRY(create_framed(packets, first));
	packets->tree = first->framed;
	return NULL;
}

static struct op_error *choose_tree(struct op_packets *packets, const struct op_aux_chunk *chunk)
{
	const struct op_trace_unit *unit = op_trace_unit_of(packets->config.units, chunk->cpu);
	/* Whose thread another CPU was running, only its own trace can say. */
	packets->only = chunk->of_one_thread || unit->tells_threads ? NULL : unit;
	packets->index = (uint32_t)chunk->offset;
	if (chunk->framed)
		return choose_framed(packets, unit);

	struct parser *parser = &packets->parsers[unit - packets->config.units->list.items];
	if (!parser->alone) {
		parser->alone = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);
		OP_TRY(parser->alone ? add_parser(parser->alone, parser, ANY_TRACE_ID)
				     : op_error_no_memory());
	}
	packets->tree = parser->alone;
	return NULL;
}

static struct op_error *reset(struct op_packets *packets, dcd_tree_handle_t tree)
{
	ocsd_dt_process_data(tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
	return OP_MOVE(packets->failure);
}

struct op_error *op_packets_read(struct op_packets *packets, const struct op_aux_chunk *chunk,
				 const uint8_t *bytes, size_t size)
{
	if (!size)
		return packets->tree ? reset(packets, OP_MOVE(packets->tree)) : NULL;
	if (!packets->tree)
		OP_TRY(choose_tree(packets, chunk));
	const size_t step = chunk->framed ? FRAME_BYTES : 1;
	for (size_t left = size - size % step; left;) {
		uint32_t used = 0;
		const ocsd_datapath_resp_t response = ocsd_dt_process_data(
			packets->tree, OCSD_OP_DATA, packets->index, (uint32_t)left, bytes, &used);
		if (packets->failure)
			return OP_MOVE(packets->failure);
		size_t done = OP_MIN(used, left);
		if (!OCSD_DATA_RESP_IS_CONT(response) || !done || done % step) {
			packets->config.faults->damaged++;
			done = OP_MIN(done - done % step + step, left);
			OP_TRY(reset(packets, packets->tree));
		}
		bytes += done;
		left -= done;
		packets->index += (uint32_t)done;
	}
	return NULL;
}
