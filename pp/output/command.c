#include "pp/output/command.h"

#include <ctype.h>
#include <string.h>

void op_command_word(struct op_buffer *command, const char *before, const char *word)
{
	bool plain = *word;
	for (const char *at = word; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("_-+./,:@", *at);
	op_buffer_printf(command, "%s%s", before, plain ? "" : "'");
	for (; *word; word++) {
		if (*word == '\'')
			op_buffer_printf(command, "'\\''");
		else
			op_buffer_u8(command, (uint8_t)*word);
	}
	op_buffer_printf(command, "%s", plain ? "" : "'");
}
