/* The steps of op_profile_load(), in order, each in a file of its own. They change the profile's
 * session in place, and leave the profile up to date with it. Private to this folder. */
#pragma once

#include "pp/profile/internal.h"
#include "pp/profile/messages/warnings.h"

/* sessions.c: finds the directories, has a live daemon dump, and reads them. */
OP_MUST_CHECK struct op_error *op_load_sessions(struct op_profile *profile,
						const struct op_profile_request *request);

/* The sequence numbers of a span that is not stored: it stands for what a mark saved of the time
 * before its session began, and has no counts until edges.c makes them. */
#define OP_LEAD_IN_SEQUENCE UINT64_MAX

/* edges.c: cuts the spans at the ends of a window, and counts their samples again. */
OP_MUST_CHECK struct op_error *op_load_edges(struct op_profile *profile,
					     const struct op_profile_request *request);

/* timeline.c: sorts the timeline, and then drops what is outside the window or was not asked for.
 */
OP_MUST_CHECK struct op_error *op_load_order_timeline(struct op_profile *profile);
OP_MUST_CHECK struct op_error *op_load_trim_timeline(struct op_profile *profile,
						     const struct op_profile_request *request);

/* For the other steps: to choose among the timeline's rows, and to see or change their frames. */
OP_MUST_CHECK struct op_error *op_load_choose_timeline(struct op_profile *profile, bool keep_others,
						       op_row_chooser *is_chosen,
						       const void *argument);
typedef struct op_error *op_leaf_visitor(void *argument, uint32_t *leaf);
OP_MUST_CHECK struct op_error *op_load_visit_leaves(struct op_profile *profile,
						    op_leaf_visitor *visitor, void *argument);

/* The earliest span of a recording, or NULL. */
const struct op_span *op_first_span(const struct op_session *session, uint32_t recording);

/* A frame with no caller, in an image that is only a name. */
OP_MUST_CHECK struct op_error *op_add_placeholder_frame(struct op_session *session,
							const char *name, uint32_t *frame);

OP_MUST_CHECK struct op_error *op_load_ledger(struct op_profile *profile); /* ledger.c */

/* waits.c: makes the event WALL if it is asked for, and says which events a request means. */
OP_MUST_CHECK struct op_error *op_load_waits(struct op_profile *profile,
					     const struct op_profile_request *request);
void op_load_drop_wait_accounts(struct op_profile *profile,
				const struct op_profile_request *request);
bool op_request_allows_event(const struct op_profile_request *request,
			     const struct op_event *event);

/* select.c: lists the contexts, and drops what the specification does not choose. */
OP_MUST_CHECK struct op_error *op_load_select(struct op_profile *profile,
					      const struct op_profile_request *request);

/* labels.c: drops the labels that the request does not ask for. */
OP_MUST_CHECK struct op_error *op_load_drop_labels(struct op_profile *profile,
						   const struct op_profile_request *request);

/* copies.c: makes one image of the copies of a build that are shown as one. */
OP_MUST_CHECK struct op_error *op_load_join_copies(struct op_profile *profile,
						   const struct op_profile_request *request);

/* columns.c: gives each context a column. */
OP_MUST_CHECK struct op_error *op_load_columns(struct op_profile *profile,
					       const struct op_profile_request *request);

/* exec_stacks.c: drops the user callers of samples that were taken late in an exec. */
OP_MUST_CHECK struct op_error *op_load_cut_exec_stacks(struct op_profile *profile);

/* stacks.c: gives the samples that are in no stack one of a single frame. */
OP_MUST_CHECK struct op_error *op_load_complete_stacks(struct op_profile *profile,
						       const struct op_profile_request *request);

/* images.c: lists the images, and names them. */
OP_MUST_CHECK struct op_error *op_load_images(struct op_profile *profile);

/* folded_stacks.c: replaces the range of each folded stack with a frame of its function. */
OP_MUST_CHECK struct op_error *op_load_name_folded_stacks(struct op_profile *profile);

/* Whether it groups or chooses by the number of a process or thread. */
bool op_request_has_thread_ids(const struct op_profile_request *request);

/* Gives the timeline's entries those numbers as labels, if they are wanted and it has every sample.
 * The spans must then be counted again. */
OP_MUST_CHECK struct op_error *op_load_thread_ids(struct op_profile *profile,
						  const struct op_profile_request *request,
						  bool *labelled);
