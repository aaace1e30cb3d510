/* What the files of --html share. The page is in page/, and is compiled into the program; html.c
 * puts the profile inside it as JSON, and code.c adds the hottest functions' code. The layout of
 * that JSON is declared where it is read, in page/model.js. */
#pragma once

#include "pp/views/json/writer.h"
#include "pp/views/view.h"

/* page/page.html with its styles and scripts, made by page/embed.sh. Ends with NULL. */
extern const char *const op_html_lines[];

/* Adds "code" and "files" to the open object: the hottest functions' instructions and source. */
OP_MUST_CHECK struct op_error *op_html_code(struct op_json *json, const struct op_report *report);
