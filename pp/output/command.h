/* Writing a command for the user to type. */
#pragma once

#include "libop/base/buffer.h"

/* Appends `before`, and then the word, quoted if a shell needs that. */
void op_command_word(struct op_buffer *command, const char *before, const char *word);
