// From OpenAI's messages to those that chat templates expect.
#ifndef TRIVET_APPS_SERVER_MESSAGES_H
#define TRIVET_APPS_SERVER_MESSAGES_H

#include <trivet/chat.h>

#include "server/fields.h"

// For a template that knows nothing of tools, `spells_out_tools` writes calls and their results as
// text. `instructions` go at the end of the system message, and may be empty.
void add_messages(trv_chat *chat, field messages, bool spells_out_tools, text_view instructions);

#endif
