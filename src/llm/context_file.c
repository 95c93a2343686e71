// Saving a context, and restoring one. All numbers are little-endian.
//
//     | header | checksum | tokens | embedding rows | checksum | pages | checksum |
//
// Each checksum is the hash of every part before it, each part seeded with the hash so far.
//
// The pages and the fingerprint depend on how a release builds and compiles the model's graph. So
// another release stops at the second checksum, and computes the pages again from the tokens.
#include "base/cursor.h"
#include "base/file.h"
#include "base/file_output.h"
#include "base/hash.h"
#include "llm/lockstep.h"
#include "runtime/collectives/communicator.h"

#define MAGIC "TRVCTX\r\n"
#define VERSION 1

typedef struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t release; // The writer's TRV_VERSION_NUMBER.

    // What every release knows of the model.
    uint64_t vocabulary_size;
    uint64_t parameter_count;
    uint32_t row_size;

    uint32_t candidate;

    uint64_t fingerprint;
    uint64_t page_size;
    uint64_t page_bytes;

    uint64_t step;
    uint64_t cached;
    uint64_t answer_start;

    uint64_t seed;
    uint64_t top_k;
    uint64_t penalty_window;
    float repetition_penalty;
    float presence_penalty;
    float frequency_penalty;
    float temperature;
    float top_p;
    float min_p;
} file_header;

_Static_assert(sizeof(file_header) == 136, "the header has no padding");

typedef struct saver {
    trv_file_output output;
    uint64_t checksum;
} saver;

static trv_status write_part(void *context, const void *part, size_t size) {
    saver *saving = context;
    saving->checksum = trv_hash(saving->checksum, part, size);
    return trv_file_output_write(&saving->output, part, size);
}

static trv_status write_checksum(saver *saving) {
    return trv_file_output_write(&saving->output, &saving->checksum, sizeof saving->checksum);
}

static file_header header_of(const trv_context *context, uint64_t fingerprint) {
    const trv_sequence *sequence = &context->sequence;
    const trv_sampling *sampling = &context->sampling;
    file_header header = {
        .version = VERSION,
        .release = TRV_VERSION_NUMBER,
        .vocabulary_size = context->model->info.vocabulary_size,
        .parameter_count = context->model->info.parameter_count,
        .row_size = (uint32_t)trv_sequence_row_size(sequence),
        .candidate = sampling->candidate,
        .fingerprint = fingerprint,
        .page_size = context->model->info.page_size,
        .page_bytes = context->model->info.page_bytes,
        .step = sequence->step,
        .cached = TRV_MIN(sequence->cached, sequence->step),
        .answer_start = TRV_MIN(sequence->answer_start, sequence->step),
        .seed = sampling->seed,
        .top_k = sampling->top_k,
        .penalty_window = sampling->penalty_window,
        .repetition_penalty = sampling->repetition_penalty,
        .presence_penalty = sampling->presence_penalty,
        .frequency_penalty = sampling->frequency_penalty,
        .temperature = sampling->temperature,
        .top_p = sampling->top_p,
        .min_p = sampling->min_p,
    };
    memcpy(header.magic, MAGIC, sizeof header.magic);
    return header;
}

static trv_status write_sequence(saver *saving, const file_header *header,
                                 const trv_sequence *sequence) {
    TRV_TRY(write_part(saving, header, sizeof *header));
    TRV_TRY(write_checksum(saving));
    TRV_TRY(write_part(saving, sequence->tokens, header->step * sizeof *sequence->tokens));

    size_t row_bytes = trv_sequence_row_size(sequence) * sizeof(float);
    for (size_t i = 0; i < header->step; i++) {
        if (sequence->tokens[i] < 0) {
            TRV_TRY(write_part(saving, trv_sequence_row(sequence, sequence->tokens[i]), row_bytes));
        }
    }
    TRV_TRY(write_checksum(saving));

    for (size_t i = 0; i < trv_divide_up(header->cached, header->page_size); i++) {
        TRV_TRY(trv_kv_page_export(sequence->model->pool, sequence->pages[i], write_part, saving));
    }
    return write_checksum(saving);
}

static trv_status write_file(const trv_context *context, const char *path) {
    uint64_t fingerprint = 0;
    TRV_TRY(trv_model_fingerprint(context->model, &fingerprint));
    file_header header = header_of(context, fingerprint);

    saver saving = {0};
    TRV_TRY(trv_file_output_open(&context->model->runtime->allocator, path, &saving.output));
    return trv_file_output_close(&saving.output,
                                 write_sequence(&saving, &header, &context->sequence));
}

trv_status trv_context_save(const trv_context *context, const char *path) {
    TRV_REQUIRE_ARGUMENT(context);
    TRV_REQUIRE_ARGUMENT(path);
    trv_writer name;
    trv_status status = trv_lockstep_path(context->model, path, &name, &path);
    status = status ? status : write_file(context, path);
    trv_writer_free(&name);
    return trv_communicator_agree(context->model->communicator, "saving a context", status);
}

typedef struct restorer {
    trv_cursor cursor;
    uint64_t checksum;
    file_header header;
    trv_sampling sampling;
    trv_sequence sequence;
} restorer;

static trv_status take(restorer *restoring, size_t size, const char **out_bytes) {
    trv_cursor *cursor = &restoring->cursor;
    trv_string bytes;
    TRV_REQUIRE(trv_cursor_take(cursor, size, &bytes), TRV_INVALID_DATA,
                "the file is cut off: it has %zu bytes, and %zu more were expected from byte %zu",
                cursor->input.size, size, cursor->at);
    *out_bytes = bytes.data;
    return TRV_OK;
}

static trv_status read_part(void *context, size_t size, const char **out_part) {
    restorer *restoring = context;
    TRV_TRY(take(restoring, size, out_part));
    restoring->checksum = trv_hash(restoring->checksum, *out_part, size);
    return TRV_OK;
}

static trv_status read_into(restorer *restoring, void *out_bytes, size_t size) {
    const char *part = NULL;
    TRV_TRY(read_part(restoring, size, &part));
    memcpy(out_bytes, part, size);
    return TRV_OK;
}

static trv_status read_checksum(restorer *restoring) {
    const char *stored = NULL;
    TRV_TRY(take(restoring, sizeof restoring->checksum, &stored));
    TRV_REQUIRE(memcmp(stored, &restoring->checksum, sizeof restoring->checksum) == 0,
                TRV_INVALID_DATA, "the file is damaged: a checksum does not match");
    return TRV_OK;
}

// A newer version need have nothing in common with this one beyond its number.
static trv_status check_version(trv_string file) {
    uint32_t version = VERSION;
    if (file.size >= offsetof(file_header, release)) {
        memcpy(&version, file.data + offsetof(file_header, version), sizeof version);
    }
    TRV_REQUIRE(version == VERSION, TRV_UNSUPPORTED,
                "the saved context has format version %u, and this Trivet reads version %d",
                version, VERSION);
    return TRV_OK;
}

static trv_status read_header(restorer *restoring) {
    file_header *header = &restoring->header;
    TRV_REQUIRE(trv_string_starts_with(restoring->cursor.input, MAGIC), TRV_INVALID_DATA,
                "the file is not a saved context");
    TRV_TRY(check_version(restoring->cursor.input));
    TRV_TRY(read_into(restoring, header, sizeof *header));
    TRV_TRY(read_checksum(restoring));

    TRV_REQUIRE(header->cached <= header->step && header->answer_start <= header->step,
                TRV_INVALID_DATA, "the file is damaged: its counts are past its step");
    return TRV_OK;
}

static bool has_own_pages(const file_header *header) {
    return header->release == TRV_VERSION_NUMBER;
}

static trv_status check_pages(const file_header *header, const trv_context *context) {
    const trv_model_info *info = &context->model->info;
    TRV_REQUIRE(header->page_size == info->page_size && header->page_bytes == info->page_bytes,
                TRV_INVALID_DATA,
                "the context was saved with another model, KV type, shape mode or number of ranks: "
                "its pages have %llu positions in %llu bytes, and this model's have %zu in %llu",
                (unsigned long long)header->page_size, (unsigned long long)header->page_bytes,
                info->page_size, (unsigned long long)info->page_bytes);

    uint64_t fingerprint = 0;
    TRV_TRY(trv_model_fingerprint(context->model, &fingerprint));
    TRV_REQUIRE(header->fingerprint == fingerprint, TRV_INVALID_DATA,
                "the context was saved with another model: its graph, its weights or its "
                "number of ranks differ");
    return TRV_OK;
}

static trv_status check_origin(const file_header *header, const trv_context *context) {
    const trv_model_info *info = &context->model->info;
    TRV_TRY(has_own_pages(header) ? check_pages(header, context) : TRV_OK);
    TRV_REQUIRE(header->vocabulary_size == info->vocabulary_size &&
                    header->parameter_count == info->parameter_count,
                TRV_INVALID_DATA,
                "the context was saved with another model: that has %llu tokens in its vocabulary "
                "and %llu parameters, and this one %zu and %llu",
                (unsigned long long)header->vocabulary_size,
                (unsigned long long)header->parameter_count, info->vocabulary_size,
                (unsigned long long)info->parameter_count);
    TRV_REQUIRE(header->step <= context->settings.length, TRV_OUT_OF_RANGE,
                "the saved context has %llu tokens, and this one holds at most %zu",
                (unsigned long long)header->step, context->settings.length);
    return TRV_OK;
}

static trv_status read_sampling(restorer *restoring, trv_sampling sampling) {
    const file_header *header = &restoring->header;
    sampling.candidate = header->candidate;
    sampling.seed = header->seed;
    sampling.top_k = header->top_k;
    sampling.penalty_window = header->penalty_window;
    sampling.repetition_penalty = header->repetition_penalty;
    sampling.presence_penalty = header->presence_penalty;
    sampling.frequency_penalty = header->frequency_penalty;
    sampling.temperature = header->temperature;
    sampling.top_p = header->top_p;
    sampling.min_p = header->min_p;
    return trv_sampling_resolve(&sampling, &restoring->sampling);
}

static trv_status read_tokens(restorer *restoring) {
    trv_sequence *sequence = &restoring->sequence;
    const trv_model *model = sequence->model;
    TRV_TRY(read_into(restoring, sequence->tokens, restoring->header.step * sizeof(int32_t)));

    size_t row_size = trv_sequence_row_size(sequence);
    int32_t next_row = -1;
    for (size_t i = 0; i < restoring->header.step; i++) {
        int32_t token = sequence->tokens[i];
        if (token != next_row || row_size == 0) {
            TRV_REQUIRE(token >= 0 && (size_t)token < model->info.vocabulary_size, TRV_INVALID_DATA,
                        "the file is damaged: token %zu has the id %d", i, token);
            continue;
        }

        TRV_REQUIRE(restoring->header.row_size == row_size, TRV_INVALID_DATA,
                    "the context was saved with another model: its embeddings have %u elements, "
                    "and this model's have %zu",
                    restoring->header.row_size, row_size);
        size_t start = sequence->embedded.count;
        TRV_TRY(
            TRV_ARRAY_RESERVE(&model->runtime->allocator, &sequence->embedded, start + row_size));
        TRV_TRY(read_into(restoring, sequence->embedded.items + start, row_size * sizeof(float)));
        sequence->embedded.count += row_size;
        next_row--;
    }

    sequence->count = restoring->header.step;
    sequence->step = restoring->header.step;
    sequence->answer_start = restoring->header.answer_start;
    return TRV_OK;
}

static trv_status read_pages(restorer *restoring) {
    trv_sequence *sequence = &restoring->sequence;
    TRV_TRY(trv_sequence_prepare_write(sequence, 0, restoring->header.cached));
    for (size_t i = 0; i < sequence->page_count; i++) {
        TRV_TRY(
            trv_kv_page_import(sequence->model->pool, sequence->pages[i], read_part, restoring));
    }
    sequence->cached = restoring->header.cached;
    return TRV_OK;
}

static trv_status read_file(restorer *restoring, const trv_context *context) {
    TRV_TRY(trv_sequence_init(&restoring->sequence, context->model));
    TRV_TRY(read_header(restoring));
    TRV_TRY(check_origin(&restoring->header, context));
    TRV_TRY(read_sampling(restoring, context->sampling));
    TRV_TRY(read_tokens(restoring));
    TRV_TRY(read_checksum(restoring));
    if (!has_own_pages(&restoring->header)) {
        return TRV_OK;
    }

    TRV_TRY(read_pages(restoring));
    TRV_TRY(read_checksum(restoring));

    size_t left = trv_cursor_left(&restoring->cursor);
    TRV_REQUIRE(left == 0, TRV_INVALID_DATA, "the file is damaged: %zu bytes follow its end", left);
    return TRV_OK;
}

static trv_status open_and_read(restorer *restoring, const trv_context *context, const char *path) {
    trv_file *file = NULL;
    TRV_TRY(trv_file_open(&context->model->runtime->allocator, path, &file));

    restoring->cursor = (trv_cursor){file->bytes, 0};
    trv_status status = read_file(restoring, context);
    trv_file_release(file);
    return trv_annotate(status, "%s", path);
}

// What the files of all ranks have in common if they were saved together.
static uint64_t hash_shared_part(const restorer *restoring) {
    file_header header = restoring->header;
    header.parameter_count = 0;
    header.fingerprint = 0;
    header.page_bytes = 0;
    return trv_hash(trv_hash(0, &header, sizeof header), restoring->sequence.tokens,
                    header.step * sizeof(int32_t));
}

trv_status trv_context_restore(trv_context *context, const char *path) {
    TRV_REQUIRE_ARGUMENT(context);
    TRV_REQUIRE_ARGUMENT(path);
    restorer restoring = {.sequence.model = context->model};
    trv_writer name;
    trv_status status = trv_lockstep_path(context->model, path, &name, &path);
    status = status ? status : open_and_read(&restoring, context, path);
    trv_writer_free(&name);

    status =
        trv_communicator_vote(context->model->communicator, "the context that they restore", status,
                              status ? 0 : hash_shared_part(&restoring), &(uint64_t){0});
    if (status) {
        trv_sequence_free(&restoring.sequence);
        return status;
    }

    trv_context_drop_lookahead(context);
    trv_sequence_free(&context->sequence);
    context->sequence = restoring.sequence;
    context->sampling = restoring.sampling;
    return TRV_OK;
}
