// One run at a time: choose its tokens and its function, fill the inputs, and hand out the rows.
#include "llm/feed.h"

#include "llm/lockstep.h"

// The feeds that have tokens in one run. Those between them that are done have taken none.
typedef struct run {
    trv_feed *feeds;
    size_t feed_count;
    size_t sequence_count;
    size_t token_count;
    size_t row_count;
    trv_entry_point entry;
    trv_extents extents; // With the padding.
} run;

trv_status trv_cancelled(void) {
    return trv_fail(TRV_CANCELLED, "the call was cancelled");
}

trv_status trv_feeds_check_cancel(const trv_workspace *workspace) {
    for (size_t i = 0; i < workspace->feeds.count; i++) {
        const atomic_bool *cancel = workspace->feeds.items[i].cancel;
        if (cancel && atomic_load(cancel)) {
            return trv_cancelled();
        }
    }
    return TRV_OK;
}

// The first position of the feed's part of the run that gets a row.
static size_t first_row_taken(const trv_feed *feed) {
    return TRV_MIN(TRV_MAX(feed->next, feed->first_row), feed->next + feed->taken);
}

static size_t rows_taken(const trv_feed *feed) {
    return feed->next + feed->taken - first_row_taken(feed);
}

static void take(run *plan, size_t most) {
    trv_feed *feed = &plan->feeds[plan->feed_count++];
    feed->taken = TRV_MIN(feed->end - feed->next, most);
    plan->sequence_count += feed->taken > 0;
    plan->token_count += feed->taken;
    plan->row_count += rows_taken(feed);
}

static size_t most_sequences_of(const trv_signature *signature) {
    return signature->has[TRV_ROLE_SEQUENCE] ? signature->extents.of[TRV_EXTENT_SEQUENCES] : 1;
}

static size_t most_sequences(const trv_model *model) {
    size_t most = model->binds_one_page ? 1 : most_sequences_of(model->prefills.items->signature);
    most = TRV_MIN(most, most_sequences_of(model->decode.signature));
    return TRV_MIN(most, most_sequences_of(model->verify.signature));
}

static void plan_dynamic(const trv_model *model, size_t waiting, size_t chunk_size, run *plan) {
    size_t most = most_sequences(model);
    while (plan->feed_count < waiting && plan->token_count < chunk_size &&
           plan->sequence_count < most) {
        take(plan, chunk_size - plan->token_count);
    }

    if (plan->row_count < plan->token_count) {
        plan->entry = model->prefills.items[0];
    } else {
        plan->entry = plan->token_count == plan->sequence_count ? model->decode : model->verify;
    }
}

static void plan_static(const trv_model *model, run *plan) {
    const trv_feed *feed = plan->feeds;
    if (feed->next >= feed->first_row) {
        bool verifies = feed->end - feed->next > 1 && model->verify.signature;
        plan->entry = verifies ? model->verify : model->decode;
        take(plan, TRV_MIN(plan->entry.token_count, plan->entry.row_count));
        return;
    }

    size_t left = TRV_MIN(feed->first_row, feed->end) - feed->next;
    size_t choice = 0;
    while (choice + 1 < model->prefills.count && model->prefills.items[choice].token_count < left) {
        choice++;
    }
    plan->entry = model->prefills.items[choice];
    take(plan, TRV_MIN(left, plan->entry.token_count));
}

static void settle_extents(const trv_model *model, run *plan) {
    plan->extents = plan->entry.signature->extents;
    size_t *of = plan->extents.of;
    of[TRV_EXTENT_TOKENS] = trv_size_or(plan->entry.token_count, plan->token_count);
    of[TRV_EXTENT_ROWS] = trv_size_or(plan->entry.row_count, plan->row_count);
    of[TRV_EXTENT_SEQUENCES] = trv_size_or(of[TRV_EXTENT_SEQUENCES], plan->sequence_count);
    of[TRV_EXTENT_TABLE] = trv_size_or(of[TRV_EXTENT_TABLE], trv_model_pages_per_context(model));
}

// Where the graph can write the logits without a copy: when they are all one feed's, or NULL.
static float *direct_logits(const trv_model *model, const run *plan) {
    const trv_feed *feed = plan->feeds;
    if (plan->row_count == 0 || rows_taken(feed) != plan->extents.of[TRV_EXTENT_ROWS]) {
        return NULL;
    }
    return feed->logits + (first_row_taken(feed) - feed->first_row) * model->info.vocabulary_size;
}

// The integer inputs are filled whether or not the function takes them.
static trv_status shape_tensors(trv_workspace *workspace, const run *plan) {
    static const trv_role integers[] = {TRV_ROLE_TOKENS, TRV_ROLE_POSITIONS, TRV_ROLE_SEQUENCE,
                                        TRV_ROLE_PAGE_TABLE, TRV_ROLE_LOGIT_ROWS};
    for (size_t i = 0; i < TRV_COUNT_OF(integers); i++) {
        TRV_TRY(trv_workspace_shape(workspace, integers[i], &plan->extents, NULL));
        const trv_tensor *tensor = workspace->tensors[integers[i]];
        memset(tensor->data, integers[i] == TRV_ROLE_SEQUENCE ? -1 : 0, tensor->size);
    }

    if (plan->entry.signature->has[TRV_ROLE_HIDDEN]) {
        TRV_TRY(trv_workspace_shape(workspace, TRV_ROLE_HIDDEN, &plan->extents, NULL));
    }
    return trv_workspace_shape(workspace, TRV_ROLE_LOGITS, &plan->extents,
                               direct_logits(workspace->model, plan));
}

static void fill_integers(trv_workspace *workspace, const run *plan) {
    int32_t *tokens = trv_workspace_data(workspace, TRV_ROLE_TOKENS);
    int32_t *positions = trv_workspace_data(workspace, TRV_ROLE_POSITIONS);
    int32_t *sequences = trv_workspace_data(workspace, TRV_ROLE_SEQUENCE);
    int32_t *table = trv_workspace_data(workspace, TRV_ROLE_PAGE_TABLE);
    int32_t *rows = trv_workspace_data(workspace, TRV_ROLE_LOGIT_ROWS);

    int32_t place = 0;
    int32_t table_row = 0;
    for (const trv_feed *feed = plan->feeds; feed < plan->feeds + plan->feed_count; feed++) {
        const trv_sequence *sequence = &feed->context->sequence;
        for (size_t position = feed->next; position < feed->next + feed->taken; position++) {
            if (position >= feed->first_row) {
                *rows++ = place;
            }
            tokens[place] = TRV_MAX(sequence->tokens[position], 0);
            positions[place] = (int32_t)position;
            sequences[place++] = table_row;
        }

        if (feed->taken > 0) {
            workspace->states = trv_sequence_show(
                sequence, table + table_row++ * plan->extents.of[TRV_EXTENT_TABLE],
                workspace->views);
        }
    }
}

static void place_row(trv_workspace *workspace, const float *row, size_t place) {
    size_t width = workspace->model->info.embedding_size;
    size_t layer_width = workspace->model->info.per_layer_embedding_size;
    float *embeddings = trv_workspace_data(workspace, TRV_ROLE_EMBEDDINGS);
    float *per_layer = trv_workspace_data(workspace, TRV_ROLE_PER_LAYER);
    memcpy(embeddings + place * width, row, width * sizeof *row);
    memcpy(per_layer + place * layer_width, row + width, layer_width * sizeof *row);
}

// Looks up every token, and then puts in the rows that the caller gave in place of ids.
static trv_status fill_embeddings(trv_workspace *workspace, const run *plan) {
    TRV_TRY(trv_workspace_embed(workspace, trv_workspace_data(workspace, TRV_ROLE_TOKENS),
                                plan->extents.of[TRV_EXTENT_TOKENS]));

    size_t place = 0;
    for (const trv_feed *feed = plan->feeds; feed < plan->feeds + plan->feed_count; feed++) {
        const trv_sequence *sequence = &feed->context->sequence;
        for (size_t i = 0; i < feed->taken; i++, place++) {
            int32_t token = sequence->tokens[feed->next + i];
            if (token < 0) {
                place_row(workspace, trv_sequence_row(sequence, token), place);
            }
        }
    }
    return TRV_OK;
}

// Copies the feed's rows of an output, which start at `row`.
static void copy_rows(const trv_tensor *output, size_t row, const trv_feed *feed, float *rows) {
    if (!rows || rows_taken(feed) == 0) {
        return;
    }

    size_t width = (size_t)output->type.dims[1];
    const float *from = (const float *)output->data + row * width;
    float *to = rows + (first_row_taken(feed) - feed->first_row) * width;
    if (to != from) {
        memcpy(to, from, rows_taken(feed) * width * sizeof *to);
    }
}

static void hand_out(const trv_workspace *workspace, const run *plan) {
    size_t row = 0;
    for (trv_feed *feed = plan->feeds; feed < plan->feeds + plan->feed_count; feed++) {
        copy_rows(workspace->tensors[TRV_ROLE_LOGITS], row, feed, feed->logits);
        if (plan->entry.signature->has[TRV_ROLE_HIDDEN]) {
            copy_rows(workspace->tensors[TRV_ROLE_HIDDEN], row, feed, feed->hidden);
        }
        row += rows_taken(feed);

        trv_context *context = feed->context;
        feed->next += feed->taken;
        context->sequence.cached = TRV_MAX(context->sequence.cached, feed->next);
        context->counts.runs += feed->taken > 0;
        context->counts.computed_tokens += feed->taken;
    }
}

// A run whose only result is the state need not be waited for. The one before it is, so that a
// cancel takes effect within two runs.
static trv_status run_or_start(trv_workspace *workspace, const run *plan) {
    const trv_model *model = workspace->model;
    if (!model->prefills_asynchronously || plan->row_count > 0) {
        return trv_workspace_run(workspace, model, plan->entry.signature);
    }
    TRV_TRY(model->interface.states.count > 0 ? trv_tensor_wait(workspace->states[0]) : TRV_OK);

    trv_tensor *roles[TRV_ROLE_COUNT] = {NULL};
    trv_status status = trv_workspace_start(workspace, plan->entry.signature, roles);
    trv_release_roles(roles);
    return status;
}

static trv_status prepare(trv_workspace *workspace, const run *plan) {
    for (const trv_feed *feed = plan->feeds; feed < plan->feeds + plan->feed_count; feed++) {
        if (feed->taken > 0) {
            TRV_TRY(trv_sequence_prepare_write(&feed->context->sequence, feed->next,
                                               feed->next + feed->taken));
        }
    }

    TRV_TRY(shape_tensors(workspace, plan));
    fill_integers(workspace, plan);
    return TRV_OK;
}

static trv_status execute(trv_workspace *workspace, const run *plan) {
    TRV_TRY(trv_lockstep_run(workspace, prepare(workspace, plan)));
    if (plan->entry.signature->has[TRV_ROLE_EMBEDDINGS]) {
        TRV_TRY(fill_embeddings(workspace, plan));
    }

    trv_status status = run_or_start(workspace, plan);
    if (!status) {
        hand_out(workspace, plan);
        return TRV_OK;
    }

    // The run may have written any part of its positions.
    for (const trv_feed *feed = plan->feeds; feed < plan->feeds + plan->feed_count; feed++) {
        feed->context->sequence.cached = feed->next;
    }
    return status;
}

trv_status trv_feeds_run(trv_workspace *workspace, size_t chunk_size) {
    const trv_model *model = workspace->model;
    trv_feed *feeds = workspace->feeds.items;
    size_t count = workspace->feeds.count;

    for (size_t first = 0; first < count;) {
        if (feeds[first].next >= feeds[first].end) {
            first++;
            continue;
        }
        TRV_TRY(trv_feeds_check_cancel(workspace));

        run plan = {.feeds = feeds + first};
        if (model->info.shapes == TRV_SHAPES_STATIC) {
            plan_static(model, &plan);
        } else {
            plan_dynamic(model, count - first, chunk_size, &plan);
        }
        settle_extents(model, &plan);
        workspace->observer = &plan.feeds->context->settings;
        trv_status status = execute(workspace, &plan);
        workspace->observer = NULL;
        if (status && model->device) {
            trv_sequence_lose_pages(&plan.feeds->context->sequence);
        }
        TRV_TRY(status);
    }
    return TRV_OK;
}
