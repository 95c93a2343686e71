// `trivet embed`: a vector for each line.
#include <stdio.h>

#include "command.h"
#include "device.h"
#include "hub/hub.h"
#include "language/encoder.h"
#include "output.h"

static bool normalizes;

static const option embed_options[] = {
    {0, "normalize", NULL, "Scale each vector to length 1, if the model does not",
     .flag = &normalizes},
    {0},
};

static void print_vector(const float *vector, size_t size) {
    if (!wants_json()) {
        for (size_t i = 0; i < size; i++) {
            printf("%.9g%c", vector[i], i + 1 < size ? ' ' : '\n');
        }
        return;
    }

    put_open(NULL, '[');
    for (size_t i = 0; i < size; i++) {
        put_real(NULL, vector[i]);
    }
    put_close(']');
}

static trv_status embed(const encoder_job *job) {
    size_t size = job->info->embedding_size;
    float *vectors = keep(allocate(job->count, size * sizeof *vectors));
    TRY(annotate(trv_encoder_embed(job->encoder, job->texts, job->count, &job->options, vectors,
                                   job->count * size, job->usage),
                 job->source));
    for (size_t i = 0; normalizes && i < job->count; i++) {
        normalize(vectors + i * size, size);
    }

    TRY(report_results(job, TRV_TYPE(TRV_F32, (int64_t)job->count, (int64_t)size), vectors));
    if (wants_json()) {
        put_open("embeddings", '[');
    }
    for (size_t i = 0; (wants_json() || !job->is_saved) && i < job->count; i++) {
        print_vector(vectors + i * size, size);
    }
    if (wants_json()) {
        put_close(']');
        put_close('}');
    }
    return TRV_OK;
}

static trv_status run(text_list operands) {
    return with_encoder(operands.items[0], TRV_ENCODER_EMBEDS, embed);
}

const command embed_command = {
    .name = "embed",
    .operands = "MODEL",
    .summary = "Turn each line of a text into a vector",
    .example = "sentence-transformers/all-MiniLM-L6-v2 -f sentences.txt -o vectors.npy",
    .least_operands = 1,
    .most_operands = 1,
    .options = {encoder_options, embed_options, runtime_options, device_options, hub_options,
                output_options},
    .run = run,
};
