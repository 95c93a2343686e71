// The options that reach a model's chat template.
#ifndef TRIVET_APPS_LANGUAGE_CHAT_TEMPLATE_H
#define TRIVET_APPS_LANGUAGE_CHAT_TEMPLATE_H

#include <trivet/chat.h>

#include "options.h"

// --system, --var, --tools and --template.
extern const option template_options[];

// A chat without messages, and the system prompt that it should start with, or NULL.
TRV_MUST_USE trv_status create_chat(trv_model *model, trv_chat **out_chat);
const char *system_prompt(void);

// Whether the model or the options give a template, and whether any option needs one.
bool has_template(const trv_model_info *info);
bool wants_template(void);

#endif
