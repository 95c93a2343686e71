// The generation loop.
//
// Advancing only computes logits, and pulling only samples from them. So there is no queue between
// the two, and a generation is the same whether it runs alone or in a server's batch.
#include "base/clock.h"
#include "base/options.h"
#include "base/utf8.h"
#include "llm/answer.h"

struct trv_generation {
    trv_refcount references;
    trv_runtime *runtime;
    trv_arena arena;

    trv_context *context; // The caller's, in which the first answer works.
    trv_answer_rules rules;
    trv_answer *answers;
    size_t answer_count;

    bool has_prompt; // Every answer has had the logits that follow it.
    bool is_cancelled;
    trv_status failure; // What kept it out of a run, until a pull reports that.
    trv_generation_counts counts;
    trv_context_counts counts_before; // The context's.
    trv_piece piece;
};

void trv_generation_options_init_sized(trv_generation_options *options, size_t size) {
    trv_generation_options defaults = {
        .size = sizeof defaults, .max_tokens = SIZE_MAX, .candidate_count = 1};
    trv_options_fill(options, size, &defaults);
}

const char *trv_finish_reason_name(trv_finish_reason reason) {
    static const char *const names[] = {"", "stop", "length", "cancelled"};
    return (unsigned)reason < TRV_COUNT_OF(names) ? names[reason] : "";
}

static trv_status check_options(const trv_model *model, const trv_generation_options *options) {
    TRV_REQUIRE(options->candidate_count >= 1 && options->candidate_count <= TRV_LIMIT_CANDIDATES,
                TRV_OUT_OF_RANGE, "expected 1 to %d candidates, found %zu", TRV_LIMIT_CANDIDATES,
                options->candidate_count);
    TRV_REQUIRE(options->alternative_count <= TRV_LIMIT_ALTERNATIVES, TRV_OUT_OF_RANGE,
                "%zu alternatives were asked for, and the limit is %d", options->alternative_count,
                TRV_LIMIT_ALTERNATIVES);
    TRV_REQUIRE_ARGUMENT(options->stop_strings || options->stop_string_count == 0);
    TRV_REQUIRE(model->info.tokenizer || (!options->json_schema && !options->json_trigger &&
                                          options->stop_string_count == 0),
                TRV_NOT_FOUND, "stop strings and JSON output need a model with a tokenizer");
    TRV_REQUIRE(options->json_trigger ? options->triggered_schema && options->json_trigger[0]
                                      : !options->triggered_schema,
                TRV_INVALID_ARGUMENT,
                "json_trigger and triggered_schema go together, and the trigger may not be empty");
    return trv_annotate(
        trv_model_check_tokens(model, options->stop_tokens, options->stop_token_count),
        "the stop tokens");
}

static trv_status check_prompt(const trv_context *context, const int32_t *prompt, size_t count) {
    TRV_REQUIRE(count > 0 || context->sequence.step > 0, TRV_INVALID_ARGUMENT,
                "the prompt is empty");
    TRV_REQUIRE(count <= context->settings.length, TRV_OUT_OF_RANGE,
                "the prompt has %zu tokens, and the context holds at most %zu", count,
                context->settings.length);
    return trv_annotate(trv_model_check_tokens(context->model, prompt, count), "the prompt");
}

static trv_status copy_stop_strings(trv_generation *generation,
                                    const trv_generation_options *options) {
    const trv_allocator *allocator = &generation->arena.allocator;
    trv_string *strings = NULL;
    TRV_TRY(TRV_NEW(allocator, strings, options->stop_string_count));

    for (size_t i = 0; i < options->stop_string_count; i++) {
        const char *given = options->stop_strings[i];
        strings[i] = trv_string_of(given ? given : "");
        TRV_REQUIRE(strings[i].size > 0 && trv_utf8_valid_size(strings[i]) == strings[i].size,
                    TRV_INVALID_ARGUMENT, "stop string %zu is empty, or not valid UTF-8", i);
        TRV_TRY(TRV_ALLOCATED(strings[i].data = trv_string_copy(allocator, strings[i])));
    }
    generation->rules.stop_strings = (trv_stop_filter){strings, options->stop_string_count};
    return TRV_OK;
}

static trv_status add_stop_tokens(trv_generation *generation, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(TRV_ARRAY_PUSH(&generation->arena.allocator, &generation->rules.stop_tokens,
                               tokens[i]));
    }
    return TRV_OK;
}

static trv_status set_grammars(trv_generation *generation, const trv_model_info *info,
                               const trv_generation_options *options) {
    const trv_allocator *allocator = &generation->arena.allocator;
    trv_constraint_rules *rules = &generation->rules.constraint;
    if (options->json_schema) {
        TRV_TRY(trv_grammar_compile(info->tokenizer, trv_string_of(options->json_schema),
                                    &rules->whole));
    }
    if (options->json_trigger) {
        rules->trigger = trv_string_of(options->json_trigger);
        TRV_TRY(TRV_ALLOCATED(rules->trigger.data = trv_string_copy(allocator, rules->trigger)));
        TRV_TRY(trv_annotate(trv_grammar_compile(info->tokenizer,
                                                 trv_string_of(options->triggered_schema),
                                                 &rules->triggered),
                             "after '%.*s'", TRV_SHOW(rules->trigger)));
    }

    rules->tokenizer = info->tokenizer;
    size_t word_count =
        rules->whole || rules->triggered ? trv_divide_up(info->vocabulary_size, 32) : 0;
    return TRV_NEW(allocator, generation->rules.allowed, word_count);
}

static trv_status set_rules(trv_generation *generation, const trv_model_info *info,
                            const trv_generation_options *options) {
    const trv_allocator *allocator = &generation->arena.allocator;
    trv_answer_rules *rules = &generation->rules;
    rules->max_tokens = options->max_tokens;
    rules->text_flags = options->show_control_tokens ? 0 : TRV_IGNORE_CONTROL_TOKENS;

    rules->has_scores = options->log_probabilities || options->alternative_count > 0;
    rules->alternative_count = TRV_MIN(options->alternative_count, info->vocabulary_size);
    TRV_TRY(TRV_NEW(allocator, rules->alternatives, rules->alternative_count));

    TRV_TRY(copy_stop_strings(generation, options));
    TRV_TRY(add_stop_tokens(generation, options->stop_tokens, options->stop_token_count));
    if (!options->ignore_model_stop_tokens) {
        TRV_TRY(add_stop_tokens(generation, info->stop_tokens, info->stop_token_count));
    }
    return set_grammars(generation, info, options);
}

static trv_status add_answers(trv_generation *generation, size_t count) {
    TRV_TRY(TRV_NEW(&generation->arena.allocator, generation->answers, count));
    for (size_t i = 0; i < count; i++) {
        trv_context *context = NULL;
        if (i == 0) {
            context = trv_context_retain(generation->context);
        } else {
            TRV_TRY(trv_context_create_like(generation->context, i, &context));
        }
        generation->answer_count++;
        TRV_TRY(trv_answer_init(&generation->answers[i], &generation->rules, context));
    }
    return TRV_OK;
}

static void set_prompt(trv_generation *generation, const int32_t *prompt, size_t count) {
    trv_context *context = generation->context;
    trv_sequence *sequence = &context->sequence;
    if (count > 0) {
        size_t shared = trv_context_reuse_prefix(context, prompt, count);
        trv_sequence_trim(sequence, shared);
        trv_sequence_append(sequence, prompt + shared, count - shared);
    }
    sequence->answer_start = sequence->step;
    atomic_store(&context->is_cancelled, false);
    atomic_store(&context->wants_cancel, false);
    for (size_t i = 0; i < generation->answer_count; i++) {
        trv_constraint_follow_prompt(&generation->answers[i].constraint, sequence->tokens,
                                     sequence->step);
    }

    generation->counts.prompt_tokens = sequence->step;
    generation->counts.reused_tokens = sequence->step - trv_context_backlog(context);
    generation->counts_before = context->counts;
}

trv_status trv_generation_create(trv_context *context, const int32_t *prompt, size_t count,
                                 const trv_generation_options *options,
                                 trv_generation **out_generation) {
    TRV_REQUIRE_ARGUMENT(out_generation);
    *out_generation = NULL;
    TRV_REQUIRE_ARGUMENT(context);

    trv_generation_options own;
    trv_generation_options_init(&own);
    TRV_TRY(trv_options_copy(&own, options));
    TRV_TRY(check_options(context->model, &own));
    TRV_TRY(check_prompt(context, prompt, count));

    trv_runtime *runtime = context->model->runtime;
    trv_generation *generation = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, generation, 1));
    generation->runtime = trv_runtime_retain(runtime);
    generation->context = context;
    generation->rules.text.allocator = &runtime->allocator;
    trv_arena_init(&generation->arena, &runtime->allocator);

    trv_status status = set_rules(generation, &context->model->info, &own);
    if (!status) {
        status = add_answers(generation, own.candidate_count);
    }
    if (status) {
        trv_generation_release(generation);
        return status;
    }

    set_prompt(generation, prompt, count);
    *out_generation = generation;
    return TRV_OK;
}

trv_generation *trv_generation_retain(trv_generation *generation) {
    if (generation) {
        trv_refcount_retain(&generation->references);
    }
    return generation;
}

void trv_generation_release(trv_generation *generation) {
    if (!generation || !trv_refcount_release(&generation->references)) {
        return;
    }

    for (size_t i = 0; i < generation->answer_count; i++) {
        trv_answer_free(&generation->answers[i]);
    }
    trv_status_release(generation->failure);
    trv_grammar_release(generation->rules.constraint.whole);
    trv_grammar_release(generation->rules.constraint.triggered);
    trv_writer_free(&generation->rules.text);
    trv_arena_clear(&generation->arena);
    trv_runtime_free_handle(generation->runtime, generation);
}

const trv_generation_counts *trv_generation_get_counts(const trv_generation *generation) {
    return generation ? &generation->counts : NULL;
}

static bool is_cancelled(const trv_generation *generation) {
    return generation->is_cancelled || atomic_load(&generation->context->is_cancelled);
}

static bool is_finished(const trv_generation *generation) {
    for (size_t i = 0; i < generation->answer_count; i++) {
        if (!generation->answers[i].is_finished) {
            return false;
        }
    }
    return true;
}

static bool has_piece(const trv_generation *generation, const trv_answer *answer) {
    bool can_step = generation->has_prompt &&
                    (trv_context_next_logits(answer->context) || trv_answer_room(answer) == 0);
    return !answer->is_finished && (can_step || is_cancelled(generation));
}

// Before the prompt is computed, only the first answer has a use for a run.
static bool is_waiting(const trv_generation *generation, const trv_answer *answer) {
    return !generation->failure && !answer->is_finished && !has_piece(generation, answer) &&
           (generation->has_prompt || answer == generation->answers) &&
           answer->context->sequence.step > 0 && !trv_context_next_logits(answer->context);
}

static trv_answer *find_piece(const trv_generation *generation) {
    for (size_t i = 0; i < generation->answer_count; i++) {
        if (has_piece(generation, &generation->answers[i])) {
            return &generation->answers[i];
        }
    }
    return NULL;
}

bool trv_generation_is_ready(const trv_generation *generation) {
    return !generation || generation->failure || find_piece(generation) || is_finished(generation);
}

// One step of several generations.
typedef struct batch {
    trv_generation *const *generations;
    size_t count;
    trv_workspace *workspace;
    size_t waiting;
    size_t prompt_budget; // What is left of the chunk.
} batch;

static trv_status enqueue(batch *step, const trv_generation *generation, const trv_answer *answer) {
    trv_request request = {.most_tokens = SIZE_MAX,
                           .batch_size = step->waiting,
                           .cancels_draft = &generation->context->is_cancelled,
                           .asker = generation->context};
    if (generation->has_prompt) {
        request.most_drafts = trv_answer_room(answer) - 1;
    } else {
        request.most_tokens = TRV_MIN(step->prompt_budget, trv_context_backlog(answer->context));
        step->prompt_budget -= request.most_tokens;
    }
    return request.most_tokens > 0 ? trv_context_enqueue(answer->context, step->workspace, &request)
                                   : TRV_OK;
}

// The pages are taken here, before the run, so that only a generation that gets none is left out.
// Ranks have to fail together, and so leave that to the run.
static trv_status join_batch(batch *step, const trv_generation *generation) {
    size_t first_feed = step->workspace->feeds.count;
    for (size_t i = 0; i < generation->answer_count; i++) {
        if (is_waiting(generation, &generation->answers[i])) {
            TRV_TRY(enqueue(step, generation, &generation->answers[i]));
        }
    }

    bool is_split = step->workspace->model->communicator != NULL;
    for (size_t i = first_feed; i < step->workspace->feeds.count && !is_split; i++) {
        const trv_feed *feed = &step->workspace->feeds.items[i];
        TRV_TRY(trv_sequence_prepare_write(&feed->context->sequence, feed->next, feed->end));
    }
    return TRV_OK;
}

// The tokens of prompts that one step takes.
static size_t chunk_size(const trv_context *context) {
    const trv_model *model = context->model;
    return trv_size_or(model->prefills.items[model->prefills.count - 1].token_count,
                       context->settings.chunk_size);
}

static trv_status run_batch(batch *step) {
    for (size_t i = 0; i < step->count; i++) {
        const trv_generation *generation = step->generations[i];
        for (size_t k = 0; k < generation->answer_count; k++) {
            step->waiting += is_waiting(generation, &generation->answers[k]);
        }
    }

    step->prompt_budget = chunk_size(step->generations[0]->context);
    for (size_t i = 0; i < step->count; i++) {
        size_t feed_count = step->workspace->feeds.count;
        size_t prompt_budget = step->prompt_budget;
        trv_status status = join_batch(step, step->generations[i]);
        if (status) {
            step->generations[i]->failure = status;
            step->workspace->feeds.count = feed_count;
            step->prompt_budget = prompt_budget;
        }
    }
    return trv_contexts_run(step->workspace, SIZE_MAX);
}

// Once the prompt's logits are there, every other answer starts from them and from its pages.
static trv_status share_prompt(trv_generation *generation) {
    if (generation->has_prompt || !trv_context_next_logits(generation->context)) {
        return TRV_OK;
    }

    for (size_t i = 1; i < generation->answer_count; i++) {
        TRV_TRY(trv_context_assign(generation->answers[i].context, generation->context));
    }
    generation->has_prompt = true;
    return TRV_OK;
}

static trv_status check_member(trv_generation *const *generations, size_t index) {
    const trv_generation *generation = generations[index];
    TRV_REQUIRE_ARGUMENT(generation);
    const trv_context *context = generation->context;
    TRV_REQUIRE(context->model == generations[0]->context->model, TRV_INVALID_ARGUMENT,
                "it belongs to another model than the first");
    if (is_finished(generation)) {
        return TRV_OK;
    }

    for (size_t i = 0; i < index; i++) {
        TRV_REQUIRE(generations[i]->context != context || is_finished(generations[i]),
                    TRV_INVALID_ARGUMENT, "it works in the same context as generation %zu", i);
    }
    TRV_REQUIRE(context->sequence.step > 0, TRV_INVALID_ARGUMENT, "its context has been emptied");
    return TRV_OK;
}

static void count_time(trv_generation *generation, double seconds) {
    trv_generation_counts *counts = &generation->counts;
    if (!is_finished(generation)) {
        *(generation->has_prompt ? &counts->decode_seconds : &counts->prefill_seconds) += seconds;
    }
}

trv_status trv_generation_advance(trv_generation *const *generations, size_t count) {
    if (count == 0) {
        return TRV_OK;
    }
    TRV_REQUIRE_ARGUMENT(generations);
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_annotate(check_member(generations, i), "generation %zu", i));
    }

    double start = trv_clock_seconds();
    batch step = {generations, count};
    TRV_TRY(trv_workspace_borrow(generations[0]->context->model, &step.workspace));
    trv_status status = run_batch(&step);
    trv_workspace_return(step.workspace);

    double seconds = trv_clock_seconds() - start;
    for (size_t i = 0; i < count && !status; i++) {
        count_time(generations[i], seconds);
        status = is_finished(generations[i]) ? TRV_OK : share_prompt(generations[i]);
    }
    return status;
}

static void count_tokens(trv_generation *generation) {
    trv_generation_counts *counts = &generation->counts;
    uint64_t drafted = 0;
    uint64_t accepted = 0;
    counts->generated_tokens = 0;
    for (size_t i = 0; i < generation->answer_count; i++) {
        const trv_answer *answer = &generation->answers[i];
        counts->generated_tokens += answer->token_count;
        drafted += answer->context->counts.drafted_tokens;
        accepted += answer->context->counts.accepted_tokens;
    }
    counts->drafted_tokens = drafted - generation->counts_before.drafted_tokens;
    counts->accepted_tokens = accepted - generation->counts_before.accepted_tokens;
}

static trv_status make_piece(trv_generation *generation, trv_answer *answer) {
    trv_piece *piece = &generation->piece;
    *piece = (trv_piece){.candidate = (size_t)(answer - generation->answers)};

    generation->is_cancelled |= atomic_exchange(&generation->context->is_cancelled, false);
    if (generation->is_cancelled) {
        trv_status_release(generation->failure);
        generation->failure = TRV_OK;
        return trv_answer_end(answer, TRV_FINISH_CANCELLED, piece);
    }
    if (trv_answer_room(answer) == 0) {
        return trv_answer_end(answer, TRV_FINISH_LENGTH, piece);
    }
    return trv_answer_step(answer, piece);
}

trv_status trv_generation_next(trv_generation *generation, const trv_piece **out_piece) {
    TRV_REQUIRE_ARGUMENT(out_piece);
    *out_piece = NULL;
    TRV_REQUIRE_ARGUMENT(generation);
    while (!trv_generation_is_ready(generation)) {
        TRV_TRY(trv_generation_advance(&generation, 1));
    }

    trv_answer *answer = find_piece(generation);
    if (!answer) {
        trv_status failure = generation->failure;
        generation->failure = TRV_OK;
        return failure;
    }

    double start = trv_clock_seconds();
    TRV_TRY(make_piece(generation, answer));
    generation->counts.decode_seconds += trv_clock_seconds() - start;
    count_tokens(generation);
    *out_piece = &generation->piece;
    return TRV_OK;
}

trv_status trv_generation_choose(trv_generation *generation, size_t candidate) {
    TRV_REQUIRE_ARGUMENT(generation);
    TRV_REQUIRE(candidate < generation->answer_count, TRV_OUT_OF_RANGE,
                "candidate %zu was asked for, and there are %zu", candidate,
                generation->answer_count);
    TRV_REQUIRE(is_finished(generation), TRV_INVALID_ARGUMENT,
                "a candidate can be chosen only when all have finished");

    // Without the prompt, every answer is empty.
    trv_answer *chosen = &generation->answers[candidate];
    if (!generation->has_prompt || chosen->context == generation->context) {
        return TRV_OK;
    }

    // The two trade places, so that the choice can be made again.
    trv_answer *holder = generation->answers;
    while (holder->context != generation->context) {
        holder++;
    }
    trv_context_swap_tokens(chosen->context, holder->context);
    holder->context = chosen->context;
    chosen->context = generation->context;
    return TRV_OK;
}
