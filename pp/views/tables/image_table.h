/* The sums of the image summary, which the text view and the JSON both show: samples by
 * application, and under each by image. Build the table, and then ask op_image_table_shown() for
 * the applications, and for the images of each. */
#pragma once

#include "pp/views/view.h"

/* A row's subject is an image. The rows without a parent are applications, and their children the
 * images that are filed under them.  */
struct op_image_table {
	const struct op_report *report;
	struct op_rows rows;
	struct op_children children;
};

OP_MUST_CHECK struct op_error *op_image_table_build(const struct op_report *report,
						    struct op_image_table *table);
void op_image_table_release(struct op_image_table *table);

/* The children of a row, or of OP_NONE, that reach the threshold, in order. Call it once for each.
 */
struct op_row_ids op_image_table_shown(const struct op_image_table *table, uint32_t parent);

static inline uint32_t op_image_table_image(const struct op_image_table *table, uint32_t row)
{
	return (uint32_t)table->rows.rows.items[row].key.subject;
}
