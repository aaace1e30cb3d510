#include "pp/import/trace/packets/unit_decoder.h"

/* TRCIDR0.COMMTRANS: the start of a transaction is not a P0 element. */
#define IDR0_UNCOUNTED_TRANSACTIONS (UINT32_C(1) << 30)

enum {
	ADDRESS_IS_ALSO_TARGET = 2,
	MOST_FILLERS = 1024,
	MOST_HELD = 4096, /* far beyond any core: only damage gets there */
};

/* What follows the last one committed can no longer be cancelled, and goes with it. */
static struct op_error *commit(struct op_unit_decoder *decoder, uint32_t count)
{
	size_t done = 0;
	for (; done < decoder->held.count; done++) {
		const struct op_element *element = &decoder->held.items[done];
		if (element->count > count)
			break;
		count -= element->count;
		decoder->depth -= element->count;
		OP_TRY(decoder->config->take(decoder->argument, element));
	}
	if (done)
		op_vec_splice(&decoder->held, 0, done, 0);
	return NULL;
}

static struct op_error *hold(struct op_unit_decoder *decoder, const struct op_element *element)
{
	struct op_element single = *element;
	single.count = OP_MIN(element->count, 1);
	for (uint32_t i = 0; i < OP_MAX(element->count, 1); i++) {
		single.atoms = element->atoms >> i & 1;
		OP_TRY(op_vec_push(&decoder->held, single));
	}
	decoder->depth += element->count;
	const uint32_t most = decoder->held.count < MOST_HELD ? decoder->unit->idr8 : 0;
	return commit(decoder, decoder->depth - OP_MIN(decoder->depth, most));
}

static void cancel(struct op_unit_decoder *decoder, uint32_t count)
{
	while (count && decoder->held.count) {
		const uint32_t cancelled = decoder->held.items[--decoder->held.count].count;
		count -= cancelled;
		decoder->depth -= cancelled;
	}
}

/* An address after that atom was where the wrong guess led. */
static void reverse_last_atom(struct op_unit_decoder *decoder)
{
	for (size_t i = decoder->held.count; i--;) {
		struct op_element *element = &decoder->held.items[i];
		if (element->kind == OP_ELEMENT_ATOMS) {
			element->atoms ^= 1;
			return;
		}
		if (element->kind == OP_ELEMENT_ADDRESS)
			op_vec_splice(&decoder->held, i, 1, 0);
	}
}

static inline struct op_error *pass_on(struct op_unit_decoder *decoder,
				       const struct op_element *element)
{
	return decoder->unit->idr8 ? hold(decoder, element)
				   : decoder->config->take(decoder->argument, element);
}

static struct op_error *add(struct op_unit_decoder *decoder, enum op_element_kind kind)
{
	return pass_on(decoder, &(struct op_element){ kind, .count = kind >= OP_ELEMENT_ATOMS });
}

static struct op_error *add_address(struct op_unit_decoder *decoder, enum op_element_kind kind,
				    const ocsd_etmv4_i_pkt *packet)
{
	return pass_on(decoder, &(struct op_element){ kind, .thumb = packet->v_addr_ISA,
						      .address = packet->v_addr.val,
						      .count = kind >= OP_ELEMENT_ATOMS });
}

static struct op_error *add_atoms(struct op_unit_decoder *decoder, const ocsd_etmv4_i_pkt *packet)
{
	if (!packet->atom.num)
		return NULL;
	return pass_on(decoder,
		       &(struct op_element){ OP_ELEMENT_ATOMS, .atoms = packet->atom.En_bits,
					     .count = packet->atom.num });
}

static struct op_error *add_context(struct op_unit_decoder *decoder, const etmv4_context_t *context)
{
	if (!context->updated)
		return NULL;
	const bool in_vmid = decoder->unit->has_thread_in_vmid;
	const struct op_element element = {
		OP_ELEMENT_CONTEXT,
		.level = context->EL,
		.aarch64 = context->SF,
		.has_thread = in_vmid ? context->updated_v : context->updated_c,
		.thread = in_vmid ? context->VMID : context->ctxtID,
	};
	return pass_on(decoder, &element);
}

static struct op_error *lose(struct op_unit_decoder *decoder, enum op_unit_state state)
{
	const bool was_following = decoder->state >= OP_DECODER_SYNCED;
	decoder->state = state;
	cancel(decoder, UINT32_MAX);
	return was_following ? add(decoder, OP_ELEMENT_LOST) : NULL;
}

struct op_error *op_unit_decoder_cut(struct op_unit_decoder *decoder)
{
	return lose(decoder, OP_DECODER_UNSYNCED);
}

/* Elements from before it may be committed yet. */
static struct op_error *take_trace_info(struct op_unit_decoder *decoder,
					const ocsd_etmv4_i_pkt *packet)
{
	if (decoder->state == OP_DECODER_ALIGNED && packet->pkt_valid.bits.spec_depth_valid)
		for (uint32_t i = 0; i < OP_MIN(packet->curr_spec_depth, MOST_FILLERS); i++)
			OP_TRY(add(decoder, OP_ELEMENT_FILLER));
	decoder->state = OP_DECODER_SYNCED;
	return add(decoder, OP_ELEMENT_SYNC);
}

static struct op_error *take_address(struct op_unit_decoder *decoder,
				     const ocsd_etmv4_i_pkt *packet)
{
	const enum op_unit_state state = decoder->state;
	decoder->state = OP_DECODER_SYNCED;
	if (state != OP_DECODER_EXCEPTION)
		OP_TRY(add_address(decoder, OP_ELEMENT_ADDRESS, packet));
	return state == OP_DECODER_SYNCED ? NULL
					  : add_address(decoder, OP_ELEMENT_EXCEPTION, packet);
}

/* The packet's own atoms come first, then any cancelling, then the reversal. */
static struct op_error *take_mispredict(struct op_unit_decoder *decoder,
					const ocsd_etmv4_i_pkt *packet)
{
	OP_TRY(add_atoms(decoder, packet));
	if (packet->type != ETM4_PKT_I_MISPREDICT)
		cancel(decoder, packet->cancel_elements);
	if (packet->type != ETM4_PKT_I_CANCEL_F1)
		reverse_last_atom(decoder);
	return NULL;
}

static struct op_error *take_other(struct op_unit_decoder *decoder, const ocsd_etmv4_i_pkt *packet)
{
	switch (packet->type) {
	case ETM4_PKT_I_ATOM_F1:
	case ETM4_PKT_I_ATOM_F2:
	case ETM4_PKT_I_ATOM_F3:
	case ETM4_PKT_I_ATOM_F4:
	case ETM4_PKT_I_ATOM_F5:
	case ETM4_PKT_I_ATOM_F6:
		return add_atoms(decoder, packet);
	case ETE_PKT_I_SRC_ADDR_MATCH:
	case ETE_PKT_I_SRC_ADDR_S_IS0 ... ETE_PKT_I_SRC_ADDR_L_64IS1:
		return add_address(decoder, OP_ELEMENT_SOURCE, packet);
	case ETM4_PKT_I_TRACE_INFO:
		return take_trace_info(decoder, packet);
	case ETM4_PKT_I_TRACE_ON:
		return add(decoder, OP_ELEMENT_TRACE_ON);
	case ETM4_PKT_I_CTXT:
		return add_context(decoder, &packet->context);
	case ETM4_PKT_I_EXCEPT:
		decoder->state = packet->exception_info.addr_interp == ADDRESS_IS_ALSO_TARGET
					 ? OP_DECODER_EXCEPTION_AT_TARGET
					 : OP_DECODER_EXCEPTION;
		return NULL;
	case ETM4_PKT_I_Q:
	case ETE_PKT_I_PE_RESET:
	case ETE_PKT_I_TRANS_FAIL:
		return add(decoder, OP_ELEMENT_NO_PATH);
	case ETE_PKT_I_TRANS_ST:
		return decoder->unit->idr0 & IDR0_UNCOUNTED_TRANSACTIONS
			       ? NULL
			       : add(decoder, OP_ELEMENT_FILLER);
	case ETM4_PKT_I_COMMIT:
	case ETM4_PKT_I_CCNT_F1:
	case ETM4_PKT_I_CCNT_F2:
	case ETM4_PKT_I_CCNT_F3:
		return packet->pkt_valid.bits.commit_elem_valid
			       ? commit(decoder, packet->commit_elements)
			       : NULL;
	case ETM4_PKT_I_CANCEL_F1:
	case ETM4_PKT_I_CANCEL_F1_MISPRED:
	case ETM4_PKT_I_CANCEL_F2:
	case ETM4_PKT_I_CANCEL_F3:
	case ETM4_PKT_I_MISPREDICT:
		return take_mispredict(decoder, packet);
	case ETM4_PKT_I_DISCARD:
		cancel(decoder, UINT32_MAX);
		return add(decoder, OP_ELEMENT_TRACE_ON);
	case ETM4_PKT_I_BAD_SEQUENCE ... ETM4_PKT_I_RESERVED_CFG:
		decoder->config->faults->damaged++;
		return op_unit_decoder_cut(decoder);
	default: /* timestamps, events and markers */
		return NULL;
	}
}

struct op_error *op_unit_decoder_take(struct op_unit_decoder *decoder,
				      const ocsd_etmv4_i_pkt *packet)
{
	if (decoder->state < OP_DECODER_SYNCED) {
		if (packet->type == ETM4_PKT_I_ASYNC)
			decoder->state = OP_DECODER_ALIGNED;
		if (packet->type != ETM4_PKT_I_TRACE_INFO || decoder->state != OP_DECODER_ALIGNED)
			return NULL;
	}
	switch (packet->type) {
	case ETM4_PKT_I_ADDR_CTXT_L_32IS0 ... ETM4_PKT_I_ADDR_CTXT_L_64IS1:
		OP_TRY(add_context(decoder, &packet->context));
		return take_address(decoder, packet);
	case ETM4_PKT_I_ADDR_MATCH ... ETM4_PKT_I_ADDR_L_64IS1:
		return take_address(decoder, packet);
	case ETM4_PKT_I_OVERFLOW:
		decoder->config->faults->overflows++;
		return lose(decoder, OP_DECODER_ALIGNED);
	default:
		if (decoder->state > OP_DECODER_SYNCED) { /* an exception with no address */
			decoder->state = OP_DECODER_SYNCED;
			OP_TRY(add(decoder, OP_ELEMENT_NO_PATH));
		}
		return take_other(decoder, packet);
	}
}
