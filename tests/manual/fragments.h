// What the manual's fragments of C may use without declaring it.
#ifndef TRV_TESTS_MANUAL_FRAGMENTS_H
#define TRV_TESTS_MANUAL_FRAGMENTS_H

#include <stdio.h>

#include <trivet/trivet.h>

extern trv_status status;
extern trv_runtime *runtime;
extern trv_session *session;
extern trv_module *module;
extern trv_function *function;
extern trv_executable *executable, *backbone, *head;
extern trv_tensor *tensor, *input, *weight, *total, *step, *a, *b;
extern int64_t n, steps;

extern trv_builder *builder, *g;
extern trv_value *x, *kernel, *state, *q, *k, *v, *cos, *sin, *positions, *sequences, *page_table;
extern trv_kv_cache cache;

extern trv_model *model;
extern trv_chat *chat;
extern trv_context *context;
extern trv_generation *generation, **generations;
extern size_t count;
extern const trv_prompt *prompt;
extern const trv_piece *piece;
void send_piece(size_t request, const trv_piece *text);
void end_answer(size_t request, trv_status error);

#endif
