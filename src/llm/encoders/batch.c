// Runs the texts of a call in ragged batches.
//
// A few batches' worth of passages wait at a time, which bounds the memory. Among them there is
// nearly always a choice that fills a batch to the last token, so that batches share a plan without
// any padding. Only a device, which compiles for each shape, gets a padded one.
#include "base/arithmetic.h"
#include "base/options.h"
#include "base/runtime.h"
#include "llm/encoders/graph.h"
#include "llm/encoders/passage.h"

enum {
    BATCH_TOKENS = 720, // Enough to pay for reading the weights, and few enough to stay in cache.
    WAITING_BATCHES = 8,
    LEAST_DEVICE_TOKENS = 64,
};

typedef TRV_ARRAY(trv_passage) passage_array;

typedef struct encoding {
    trv_encoder *encoder;
    const trv_text *texts;
    size_t count;
    float *results;
    trv_text_usage *usage;

    trv_encoding_options options;
    trv_passage_maker maker;
    size_t next_text;
    passage_array waiting; // The batch being run is at its end.
    size_t waiting_tokens;
} encoding;

// The tensors of one run.
typedef struct batch {
    const trv_passage *passages;
    size_t count;
    size_t token_count;
    trv_tensor *inputs[TRV_ENCODER_INPUT_COUNT];
    trv_tensor *results;
} batch;

void trv_encoding_options_init_sized(trv_encoding_options *options, size_t size) {
    trv_encoding_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

static trv_status admit_text(encoding *self, size_t index) {
    TRV_TRY(TRV_ARRAY_PUSH(&self->encoder->runtime->allocator, &self->waiting,
                           (trv_passage){.index = index}));
    trv_passage *passage = &self->waiting.items[self->waiting.count - 1];
    TRV_TRY(trv_passage_make(&self->maker, self->texts[index], passage));

    trv_text_usage usage = passage->usage;
    self->waiting_tokens += usage.tokens;
    if (self->usage) {
        self->usage[index] = usage;
    }
    TRV_REQUIRE(usage.cut_tokens == 0 || !self->options.refuse_long_texts, TRV_OUT_OF_RANGE,
                "it comes to %zu tokens, and the limit is %zu", usage.tokens + usage.cut_tokens,
                usage.tokens);
    return TRV_OK;
}

static trv_status admit_texts(encoding *self) {
    while (self->next_text < self->count &&
           self->waiting_tokens < (size_t)WAITING_BATCHES * BATCH_TOKENS) {
        size_t index = self->next_text++;
        TRV_TRY(trv_annotate(admit_text(self, index), "text %zu of %zu", index + 1, self->count));
    }
    return TRV_OK;
}

// Of the first `count` passages: the longest that fills the room, or leaves some that another can
// fill, or else the longest that fits. `count` if none fits.
static size_t choose_passage(const trv_passage *passages, size_t count, size_t room) {
    uint8_t of_length[BATCH_TOKENS + 1] = {0};
    size_t shortest = room;
    for (size_t i = 0; i < count; i++) {
        size_t length = passages[i].usage.tokens;
        if (length <= room) {
            of_length[length] = TRV_MIN(of_length[length] + 1, 2);
            shortest = TRV_MIN(shortest, length);
        }
    }

    size_t best = count;
    size_t best_merit = 0;
    for (size_t i = 0; i < count; i++) {
        size_t length = passages[i].usage.tokens;
        if (length <= room) {
            size_t left = room - length;
            bool fills = left == 0 || of_length[left] > (left == length);
            size_t merit = length + (fills ? 2 * room : left >= 2 * shortest ? room : 0);
            best = merit > best_merit ? i : best;
            best_merit = TRV_MAX(merit, best_merit);
        }
    }
    return best;
}

// Moves the next batch to the end of the waiting passages. It starts with the oldest, whatever its
// length, so that none waits for ever.
static batch choose_batch(encoding *self) {
    trv_passage *passages = self->waiting.items;
    size_t left = self->waiting.count;
    size_t token_count = 0;
    for (size_t chosen = 0; chosen < left;) {
        trv_passage passage = passages[chosen];
        memmove(passages + chosen, passages + chosen + 1, (left - chosen - 1) * sizeof passage);
        passages[--left] = passage;
        token_count += passage.usage.tokens;
        chosen = choose_passage(passages, left, BATCH_TOKENS - TRV_MIN(token_count, BATCH_TOKENS));
    }
    return (batch){passages + left, self->waiting.count - left, token_count};
}

static size_t round_to_power_of_two(size_t count, size_t least) {
    while (least < count) {
        least *= 2;
    }
    return least;
}

// A spare row of results costs next to nothing, and spares a plan for each count of texts.
static trv_status create_tensors(const trv_encoder *encoder, batch *work) {
    size_t token_count = work->token_count;
    size_t text_count = round_to_power_of_two(work->count, work->count > 1 ? 16 : 1);
    if (encoder->is_on_device) {
        token_count = TRV_MIN(round_to_power_of_two(token_count, LEAST_DEVICE_TOKENS),
                              trv_round_up(token_count, BATCH_TOKENS));
    }

    for (size_t i = 0; i < TRV_ENCODER_INPUT_COUNT; i++) {
        trv_type type =
            TRV_TYPE(TRV_I32, (int64_t)(i < TRV_ENCODER_FIRST_ROWS ? token_count : text_count));
        TRV_TRY(trv_tensor_allocate(encoder->runtime, &type, &work->inputs[i]));
        bool is_number = i == TRV_ENCODER_TEXTS || i == TRV_ENCODER_POOLS;
        memset(work->inputs[i]->data, is_number ? -1 : 0, work->inputs[i]->size);
    }
    trv_type type = TRV_TYPE(TRV_F32, (int64_t)text_count, (int64_t)encoder->result_size);
    return trv_tensor_allocate(encoder->runtime, &type, &work->results);
}

static void fill_inputs(const trv_encoder *encoder, const batch *work) {
    int32_t *inputs[TRV_ENCODER_INPUT_COUNT];
    for (size_t i = 0; i < TRV_ENCODER_INPUT_COUNT; i++) {
        inputs[i] = work->inputs[i]->data;
    }

    int32_t row = 0;
    for (int32_t text = 0; text < (int32_t)work->count; text++) {
        const trv_passage *passage = &work->passages[text];
        int32_t position = encoder->padding_token;
        inputs[TRV_ENCODER_FIRST_ROWS][text] = row + (int32_t)passage->unpooled;
        for (size_t place = 0; place < passage->usage.tokens; place++, row++) {
            int32_t token = passage->tokens[place].token;
            inputs[TRV_ENCODER_TOKENS][row] = token;
            inputs[TRV_ENCODER_TYPES][row] = passage->tokens[place].type;
            inputs[TRV_ENCODER_POSITIONS][row] =
                token == encoder->padding_token ? token : ++position;
            inputs[TRV_ENCODER_PLACES][row] = (int32_t)place + 1;
            inputs[TRV_ENCODER_TEXTS][row] = text;
            inputs[TRV_ENCODER_POOLS][row] = place < passage->unpooled ? -1 : text;
        }
        inputs[TRV_ENCODER_LAST_ROWS][text] = row - 1;
    }
}

static trv_status run_batch(encoding *self, batch *work) {
    const trv_encoder *encoder = self->encoder;
    TRV_TRY(create_tensors(encoder, work));
    fill_inputs(encoder, work);
    TRV_TRY(trv_executable_run(encoder->info.executable, work->inputs, TRV_ENCODER_INPUT_COUNT,
                               &work->results, 1, NULL));

    size_t size = encoder->result_size;
    for (size_t i = 0; i < work->count; i++) {
        memcpy(self->results + work->passages[i].index * size,
               (float *)work->results->data + i * size, size * sizeof(float));
    }
    return TRV_OK;
}

static void drop_last_passages(encoding *self, size_t count) {
    for (size_t i = 0; i < count; i++) {
        trv_passage *passage = &self->waiting.items[--self->waiting.count];
        self->waiting_tokens -= passage->usage.tokens;
        trv_free(&self->encoder->runtime->allocator, passage->tokens);
    }
}

static trv_status run_batches(encoding *self) {
    for (size_t done = 0; done < self->count;) {
        TRV_TRY(admit_texts(self));
        batch work = choose_batch(self);
        trv_status status = run_batch(self, &work);

        for (size_t i = 0; i < TRV_ENCODER_INPUT_COUNT; i++) {
            trv_tensor_release(work.inputs[i]);
        }
        trv_tensor_release(work.results);
        drop_last_passages(self, work.count);
        TRV_TRY(status);

        done += work.count;
        if (self->options.progress) {
            TRV_TRY(trv_annotate(self->options.progress(self->options.user, done),
                                 "after %zu of %zu texts", done, self->count));
        }
    }
    return TRV_OK;
}

static trv_status encode(encoding *self, const trv_text *query,
                         const trv_encoding_options *options) {
    trv_encoding_options_init(&self->options);
    TRV_TRY(trv_options_copy(&self->options, options));

    self->maker.encoder = self->encoder;
    trv_status status = trv_passage_maker_start(&self->maker, &self->options, query);
    if (!status) {
        status = run_batches(self);
    }

    drop_last_passages(self, self->waiting.count);
    trv_free(&self->encoder->runtime->allocator, self->waiting.items);
    trv_passage_maker_free(&self->maker);
    return status;
}

trv_status trv_encoder_embed(trv_encoder *encoder, const trv_text *texts, size_t count,
                             const trv_encoding_options *options, float *out_embeddings,
                             size_t capacity, trv_text_usage *out_usage) {
    TRV_REQUIRE_ARGUMENT(encoder);
    if (count > 0) {
        TRV_REQUIRE_ARGUMENT(texts);
        TRV_REQUIRE_ARGUMENT(out_embeddings);
    }
    TRV_REQUIRE(encoder->info.task == TRV_ENCODER_EMBEDS, TRV_UNSUPPORTED,
                "this model is a reranker: it scores pairs of texts, and gives no embeddings");
    TRV_REQUIRE(count <= capacity / encoder->result_size, TRV_INVALID_ARGUMENT,
                "expected room for %zu rows of %zu floats, found %zu floats", count,
                encoder->result_size, capacity);
    return encode(&(encoding){encoder, texts, count, out_embeddings, out_usage}, NULL, options);
}

trv_status trv_encoder_rerank(trv_encoder *encoder, trv_text query, const trv_text *documents,
                              size_t count, const trv_encoding_options *options, float *out_scores,
                              trv_text_usage *out_usage) {
    TRV_REQUIRE_ARGUMENT(encoder);
    if (count > 0) {
        TRV_REQUIRE_ARGUMENT(documents);
        TRV_REQUIRE_ARGUMENT(out_scores);
    }
    TRV_REQUIRE(encoder->info.task == TRV_ENCODER_RERANKS, TRV_UNSUPPORTED,
                "this model gives embeddings: it has no head that scores pairs of texts");
    return encode(&(encoding){encoder, documents, count, out_scores, out_usage}, &query, options);
}
