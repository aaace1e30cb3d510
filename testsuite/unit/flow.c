/* The flow estimator, on small graphs and a small function whose true counts are known. */
#include <fcntl.h>
#include <math.h>

#include "libop/elf/identify.h"
#include "pp/flow/balance.h"
#include "pp/flow/execution.h"
#include "pp/flow/markov.h"
#include "testsuite/unit/unit.h"

#define assert_near(got, wanted, share) ck_assert_double_eq_tol((got), (wanted), (wanted) * (share))

/* Balancing */

enum {
	OUT = OP_GRAPH_OUTSIDE,
	A = OP_GRAPH_FIRST_BLOCK,
	B,
	C,
	D,
	MOST_NODES = 64,
	MOST_EDGES = 256,
};

struct network {
	struct op_graph graph;
	struct op_block_load loads[MOST_NODES];
	double flows[MOST_EDGES];
};

static void network_release(struct network *network)
{
	op_graph_release(&network->graph);
}

static void add_edge(struct network *network, uint32_t from, uint32_t to)
{
	while (network->graph.blocks.count <= OP_MAX(from, to))
		ck_ok(op_vec_push(&network->graph.blocks, (struct op_block){ 0 }));
	ck_assert_uint_lt(network->graph.edges.count, MOST_EDGES);
	ck_ok(op_vec_push(&network->graph.edges, (struct op_edge){ .from = from, .to = to }));
}

/* Gives a block the samples of running so many times. */
static void run_block(struct network *network, uint32_t block, double count, double cost)
{
	network->loads[block] = (struct op_block_load){ .samples = count * cost, .cost = cost };
}

static void balance(struct network *network)
{
	ck_ok(op_graph_balance(&network->graph, network->loads, network->flows));
}

/* A goes to B or C, and both go to D. */
static void make_diamond(struct network *network, double through_b, double through_c)
{
	static const uint32_t edges[][2] = { { OUT, A }, { A, B }, { A, C },
					     { B, D },   { C, D }, { D, OUT } };
	for (size_t i = 0; i < OP_COUNT_OF(edges); i++)
		add_edge(network, edges[i][0], edges[i][1]);
	run_block(network, A, through_b + through_c, 20);
	run_block(network, B, through_b, 12);
	run_block(network, C, through_c, 36);
	run_block(network, D, through_b + through_c, 20);
}

START_TEST(a_branch_splits_by_counts_and_not_by_time)
{
	OP_LOCAL(network) network = { 0 };
	make_diamond(&network, 300, 100); /* B and C have the same number of samples */
	balance(&network);
	assert_near(network.loads[A].count, 400, 0.01);
	assert_near(network.loads[B].count, 300, 0.01);
	assert_near(network.loads[C].count, 100, 0.01);
	assert_near(network.flows[1], 300, 0.01);
	assert_near(network.flows[2], 100, 0.01);
}
END_TEST

START_TEST(a_side_with_no_samples_is_cold)
{
	OP_LOCAL(network) network = { 0 };
	make_diamond(&network, 400, 0);
	balance(&network);
	assert_near(network.loads[B].count, 400, 0.01);
	ck_assert_double_lt(network.loads[C].count, 0.1);
}
END_TEST

START_TEST(a_short_block_with_no_samples_gets_the_count_of_its_path)
{
	OP_LOCAL(network) network = { 0 };
	add_edge(&network, OUT, A);
	add_edge(&network, A, B);
	add_edge(&network, B, C);
	add_edge(&network, C, OUT);
	run_block(&network, A, 2, 50);
	run_block(&network, B, 0, 1);
	run_block(&network, C, 2, 50);
	balance(&network);
	assert_near(network.loads[B].count, 2, 0.1);
}
END_TEST

START_TEST(a_loop_runs_more_often_than_it_is_entered)
{
	OP_LOCAL(network) network = { 0 };
	add_edge(&network, OUT, A);
	add_edge(&network, A, B);
	add_edge(&network, B, B);
	add_edge(&network, B, C);
	add_edge(&network, C, OUT);
	run_block(&network, A, 50, 20);
	run_block(&network, B, 1000, 20);
	run_block(&network, C, 50, 20);
	balance(&network);
	assert_near(network.flows[1], 50, 0.01);
	assert_near(network.flows[2], 950, 0.01);
	assert_near(network.loads[B].count, 1000, 0.01);
}
END_TEST

/* The mean of the samples would make it 11 times too often. */
START_TEST(one_cache_miss_hardly_moves_a_path)
{
	OP_LOCAL(network) network = { 0 };
	for (uint32_t block = A; block < A + 10; block++) {
		add_edge(&network, block == A ? OUT : block - 1, block);
		run_block(&network, block, block == A + 4 ? 10000 : 100, 12);
	}
	add_edge(&network, A + 9, OUT);
	balance(&network);
	for (uint32_t block = A; block < A + 10; block++) {
		ck_assert_double_gt(network.loads[block].count, 100);
		ck_assert_double_lt(network.loads[block].count, 300);
	}
}
END_TEST

/* The same numbers with every C library. */
static uint32_t draw(uint64_t *seed, uint32_t below)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(*seed >> 33) % below;
}

/* A chain of blocks with branches forward and back, and the samples of 200 runs through it. With
 * `noise`, each block takes from half to twice the time that its cost says. */
static void make_random(struct network *network, uint64_t seed, bool noise)
{
	const uint32_t end = A + 2 + draw(&seed, 14);
	uint32_t targets[MOST_NODES] = { 0 };
	add_edge(network, OUT, A);
	for (uint32_t block = A; block < end; block++) {
		add_edge(network, block, block + 1 < end ? block + 1 : OUT);
		if (draw(&seed, 2))
			add_edge(network, block, targets[block] = A + draw(&seed, end - A));
	}
	double counts[MOST_NODES] = { 0 };
	for (int run = 0; run < 200; run++)
		for (uint32_t at = A; at < end;
		     at = targets[at] && !draw(&seed, 3) ? targets[at] : at + 1)
			counts[at]++;
	for (uint32_t block = A; block < end; block++) {
		const double slowdown = noise ? 0.5 + draw(&seed, 150) / 100.0 : 1;
		run_block(network, block, counts[block] * slowdown, 2 + draw(&seed, 30));
	}
}

static void assert_conserved(bool noise, double share)
{
	for (unsigned seed = 1; seed <= 200; seed++) {
		OP_LOCAL(network) network = { 0 };
		make_random(&network, seed, noise);
		balance(&network);
		double surplus[MOST_NODES] = { 0 };
		for (size_t id = 0; id < network.graph.edges.count; id++) {
			ck_assert_msg(network.flows[id] > 0, "seed %u, edge %zu", seed, id);
			surplus[network.graph.edges.items[id].from] -= network.flows[id];
			surplus[network.graph.edges.items[id].to] += network.flows[id];
		}
		for (uint32_t block = A; block < network.graph.blocks.count; block++)
			ck_assert_msg(fabs(surplus[block]) <= share * network.loads[block].count,
				      "seed %u, block %u: %g of %g", seed, block, surplus[block],
				      network.loads[block].count);
	}
}

START_TEST(flow_is_conserved)
{
	assert_conserved(false, 0.02);
}
END_TEST

/* The rounds are limited, so some of a disagreement remains. */
START_TEST(flow_is_roughly_conserved_when_the_samples_disagree)
{
	assert_conserved(true, 0.25);
}
END_TEST

/* Walks */

static void add_transition(struct op_markov *chain, uint32_t from, uint32_t to, double weight)
{
	ck_ok(op_vec_push(&chain->transitions, (struct op_transition){ .from = from,
								       .to = to,
								       .pushes = OP_NO_STATE,
								       .cost = 1,
								       .weight = weight }));
}

START_TEST(a_walk_follows_the_odds)
{
	OP_LOCAL(op_markov) chain = { 0 };
	add_transition(&chain, 0, 0, 1);
	add_transition(&chain, 0, 0, 2);
	add_transition(&chain, 0, 0, 7);
	ck_ok(op_markov_index(&chain, 1));
	ck_ok(op_markov_walk(&chain, 0, 1000));
	double taken[3] = { 0 };
	OP_VEC_EACH(id, &chain.path)
		taken[*id]++;
	ck_assert_uint_eq(chain.path.count, 1000);
	assert_near(taken[0], 100, 0.03);
	assert_near(taken[1], 200, 0.03);
	assert_near(taken[2], 700, 0.03);
}
END_TEST

START_TEST(a_walk_returns_to_each_caller_and_then_ends)
{
	enum {
		FIRST,
		SECOND,
		LAST,
		CALLEE,
		STATES
	};
	OP_LOCAL(op_markov) chain = { 0 };
	add_transition(&chain, FIRST, CALLEE, 1);
	add_transition(&chain, SECOND, CALLEE, 1);
	add_transition(&chain, LAST, OP_NO_STATE, 1);
	add_transition(&chain, CALLEE, OP_NO_STATE, 1);
	chain.transitions.items[FIRST].pushes = SECOND;
	chain.transitions.items[SECOND].pushes = LAST;
	chain.transitions.items[CALLEE].pops = true;
	ck_ok(op_markov_index(&chain, STATES));
	ck_ok(op_markov_walk(&chain, FIRST, 100));
	const uint32_t path[] = { FIRST, CALLEE, SECOND, CALLEE, LAST };
	ck_assert_uint_eq(chain.path.count, OP_COUNT_OF(path));
	ck_assert_mem_eq(chain.path.items, path, sizeof path);
}
END_TEST

/* Counts, of a function in this program that is never run. It is a loop around an if, and one side
 * of that calls a leaf. */

enum place {
	ENTRY,
	HEAD,
	CHOICE,
	THEN,
	CALL,
	AFTER_CALL,
	ELSE,
	JOIN,
	LATCH,
	EXIT,
	LEAF,
	LEAF_EXIT,
	END,
	PLACES
};

#ifdef __x86_64__
#define WORK ".rept 12; inc %eax; .endr\n"
__asm__(".pushsection .text\n"
	".type flow_loop, @function\n"
	"flow_loop:\n" WORK ".Lflow_head:\n" WORK ".Lflow_choice: jz .Lflow_else\n"
	".Lflow_then:\n" WORK ".Lflow_call: call flow_leaf\n"
	".Lflow_after_call: jmp .Lflow_join\n"
	".Lflow_else:\n" WORK ".Lflow_join:\n" WORK ".Lflow_latch: jnz .Lflow_head\n"
	".Lflow_exit: ret\n"
	".size flow_loop, . - flow_loop\n"
	".type flow_leaf, @function\n"
	"flow_leaf:\n" WORK ".Lflow_leaf_exit: ret\n"
	".Lflow_end:\n"
	".size flow_leaf, . - flow_leaf\n"
	".section .rodata\n"
	".balign 4\n"
	"flow_offsets:\n"
	".irp at, flow_loop, .Lflow_head, .Lflow_choice, .Lflow_then, .Lflow_call, "
	".Lflow_after_call, .Lflow_else, .Lflow_join, .Lflow_latch, .Lflow_exit, flow_leaf, "
	".Lflow_leaf_exit, .Lflow_end\n"
	".long \\at - flow_loop\n"
	".endr\n"
	".popsection");
extern const uint32_t flow_offsets[PLACES] __attribute__((visibility("hidden")));
#else
static const uint32_t flow_offsets[PLACES];
#endif

/* The truth: 100 calls of 10 turns each, of which 3 in 4 call the leaf. */
static const uint64_t true_counts[END] = { 100, 1000, 1000, 750, 750, 750,
					   250, 1000, 1000, 100, 750, 750 };

struct subject {
	struct op_search search;
	struct op_finder *finder;
	struct op_image image;
	uint64_t at[PLACES];
	struct op_evidence evidence;
	struct op_execution execution;
};

static void subject_release(struct subject *subject)
{
	op_execution_release(&subject->execution);
	op_evidence_release(&subject->evidence);
	op_binary_free(subject->execution.binary);
	op_finder_free(subject->finder);
	op_image_release(&subject->image);
}

static void open_subject(struct subject *subject)
{
	if (!flow_offsets[END])
		unit_skip("the function is x86-64 code");
	OP_AUTO_FREE char *path = realpath("/proc/self/exe", NULL);
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct op_execution *execution = &subject->execution;
	subject->image.kind = OP_IMAGE_FILE;
	ck_ok(op_elf_identify(fd, path, &subject->image));
	ck_ok(op_strings_add(&subject->image.paths, path));
	ck_ok(op_finder_new(&subject->search, &subject->finder));
	ck_ok(op_binary_open(subject->finder, &subject->image, &execution->binary));
	ck_ok(op_decoder_new(op_binary_target(execution->binary), &execution->decoder));
	size_t count = 0;
	const struct op_symbol *symbols = op_binary_symbols(execution->binary, &count);
	for (size_t i = 0; i < count; i++)
		for (int place = 0; !strcmp(symbols[i].name, "flow_loop") && place < PLACES;
		     place++)
			subject->at[place] = symbols[i].vaddr + flow_offsets[place];
	ck_assert_uint_ne(subject->at[ENTRY], 0);
}

/* PLACES stands for another binary. */
static void add_record(struct subject *subject, enum place from, enum place to, enum place run_end,
		       uint64_t count)
{
	const struct op_branch_count_key key = { from < PLACES ? subject->at[from] : OP_OUTSIDE,
						 to < PLACES ? subject->at[to] : OP_OUTSIDE,
						 run_end < PLACES ? subject->at[run_end]
								  : OP_OUTSIDE };
	struct op_branch_count *row = op_table_put(&subject->evidence.branches, &key);
	row->count = count;
	row->recorded = (double)count;
}

/* The taken branches of 1,000 turns, with the true odds. Only `returns` of the 750 calls are seen
 * to return, and new bursts from the entry make up for those that ended in the leaf. */
static void add_records(struct subject *subject, uint64_t returns)
{
	const uint64_t turns = (250 + returns) * 9 / 10; /* other than the first */
	add_record(subject, PLACES, ENTRY, CALL, (1000 - turns) * 3 / 4);
	add_record(subject, PLACES, ENTRY, CHOICE, (1000 - turns) / 4);
	add_record(subject, LATCH, HEAD, CALL, turns * 3 / 4);
	add_record(subject, LATCH, HEAD, CHOICE, turns / 4);
	add_record(subject, CALL, LEAF, LEAF_EXIT, 750);
	add_record(subject, CHOICE, ELSE, LATCH, 225);
	add_record(subject, CHOICE, ELSE, EXIT, 25);
	add_record(subject, LEAF_EXIT, AFTER_CALL, AFTER_CALL, returns);
	add_record(subject, AFTER_CALL, JOIN, LATCH, returns * 9 / 10);
	add_record(subject, AFTER_CALL, JOIN, EXIT, returns / 10);
	add_record(subject, EXIT, PLACES, PLACES, 25 + returns / 10);
}

/* One sample each time that an instruction runs. Each of the `inc` has two bytes. */
static void add_samples(struct subject *subject)
{
	for (int place = ENTRY; place < END; place++) {
		const uint64_t bytes = subject->at[place + 1] - subject->at[place];
		for (uint64_t offset = 0; offset < (bytes == 24 ? bytes : 1); offset += 2) {
			const uint64_t vaddr = subject->at[place] + offset;
			struct op_hit *hit = op_table_put(&subject->evidence.hits, &vaddr);
			hit->samples = true_counts[place];
			hit->weight = (double)true_counts[place];
		}
	}
}

static double count_at(const struct subject *subject, enum place place)
{
	const struct op_routine *routine =
		op_execution_routine(&subject->execution, subject->at[place]);
	ck_assert_ptr_nonnull(routine);
	const struct op_instruction *instruction =
		op_listing_at(&routine->listing, subject->at[place]);
	return (double)routine->counts[op_listing_position(&routine->listing, instruction)];
}

/* Estimates are only in proportion, so they are scaled to agree at the head of the loop. */
static void assert_true_proportions(const struct subject *subject, double share)
{
	const double scale = (double)true_counts[HEAD] / count_at(subject, HEAD);
	for (int place = ENTRY; place < END; place++)
		assert_near(count_at(subject, place) * scale, (double)true_counts[place], share);
}

START_TEST(whole_branch_records_give_exact_counts)
{
	OP_LOCAL(subject) subject = { 0 };
	open_subject(&subject);
	add_records(&subject, 750);
	ck_ok(op_execution_count(&subject.execution, &subject.evidence));
	for (int place = ENTRY; place < END; place++)
		ck_assert_double_eq(count_at(&subject, place), true_counts[place]);
	ck_assert_uint_eq(op_execution_routine(&subject.execution, subject.at[ENTRY])->entries,
			  100);
	ck_assert_uint_eq(op_execution_routine(&subject.execution, subject.at[LEAF])->entries, 750);
	ck_assert_double_eq(subject.execution.contradicted, 0);
}
END_TEST

START_TEST(what_the_code_rules_out_is_not_counted)
{
	OP_LOCAL(subject) subject = { 0 };
	open_subject(&subject);
	add_record(&subject, CHOICE, JOIN, LATCH, 5); /* it jumps elsewhere, but the run can be */
	add_record(&subject, LATCH, HEAD, LATCH, 7);  /* the run passes a jump */
	ck_ok(op_execution_count(&subject.execution, &subject.evidence));
	ck_assert_double_eq(subject.execution.contradicted, 12);
	ck_assert(
		!op_execution_has_branch(&subject.execution, subject.at[CHOICE], subject.at[JOIN]));
	ck_assert_double_eq(count_at(&subject, JOIN), 5);
	ck_assert(op_execution_has_branch(&subject.execution, subject.at[LATCH], subject.at[HEAD]));
	ck_assert_double_eq(count_at(&subject, HEAD), 0);
}
END_TEST

START_TEST(samples_alone_give_the_proportions)
{
	OP_LOCAL(subject) subject = { 0 };
	open_subject(&subject);
	add_samples(&subject);
	ck_ok(op_execution_estimate(&subject.execution, &subject.evidence, OP_ESTIMATE_FLOW, 0));
	assert_true_proportions(&subject, 0.15);
}
END_TEST

/* Four in five bursts end in the leaf, so the records have too little of what follows the call. */
START_TEST(bursts_that_were_cut_short_are_corrected)
{
	OP_LOCAL(subject) subject = { 0 };
	open_subject(&subject);
	add_records(&subject, 150);
	add_samples(&subject);
	ck_ok(op_execution_count(&subject.execution, &subject.evidence));
	ck_ok(op_execution_fill_gaps(&subject.execution, &subject.evidence));
	assert_near(count_at(&subject, JOIN) / count_at(&subject, HEAD), 0.4, 0.001);
	ck_ok(op_execution_correct(&subject.execution, &subject.evidence));
	assert_true_proportions(&subject, 0.1);
}
END_TEST

UNIT_TESTS(a_branch_splits_by_counts_and_not_by_time, a_side_with_no_samples_is_cold,
	   a_short_block_with_no_samples_gets_the_count_of_its_path,
	   a_loop_runs_more_often_than_it_is_entered, one_cache_miss_hardly_moves_a_path,
	   flow_is_conserved, flow_is_roughly_conserved_when_the_samples_disagree,
	   a_walk_follows_the_odds, a_walk_returns_to_each_caller_and_then_ends,
	   whole_branch_records_give_exact_counts, what_the_code_rules_out_is_not_counted,
	   samples_alone_give_the_proportions, bursts_that_were_cut_short_are_corrected)
