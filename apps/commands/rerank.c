// `trivet rerank`: how well each line answers a query.
#include <stdio.h>
#include <string.h>

#include "command.h"
#include "device.h"
#include "hub/hub.h"
#include "language/encoder.h"
#include "output.h"

static const char *query;
static size_t top_count;

static const option rerank_options[] = {
    {'q', "query", "TEXT", "What the texts are scored against", .text = &query},
    {0, "top", "N", "List the best N, with their line numbers and texts", .count = &top_count,
     .least = 1},
    {0},
};

static void print_best(const encoder_job *job, const float *scores) {
    ranked *order = keep(allocate(job->count, sizeof *order));
    for (size_t i = 0; i < job->count; i++) {
        order[i] = (ranked){i, scores[i]};
    }
    sort_best_first(order, job->count);

    for (size_t i = 0; i < job->count && i < top_count; i++) {
        size_t index = order[i].index;
        if (wants_json()) {
            put_count(NULL, index);
        } else {
            printf("%.9g\t%zu\t", scores[index], index + 1);
            fwrite(job->texts[index].data, 1, job->texts[index].size, stdout);
            putchar('\n');
        }
    }
}

static void print_json(const encoder_job *job, const float *scores) {
    put_open("scores", '[');
    for (size_t i = 0; i < job->count; i++) {
        put_real(NULL, scores[i]);
    }
    put_close(']');

    if (top_count > 0) {
        put_open("top", '[');
        print_best(job, scores);
        put_close(']');
    }
    put_close('}');
}

static trv_status rerank(const encoder_job *job) {
    float *scores = keep(allocate(job->count, sizeof *scores));
    TRY(annotate(trv_encoder_rerank(job->encoder, (trv_text){query, strlen(query)}, job->texts,
                                    job->count, &job->options, scores, job->usage),
                 job->source));
    TRY(report_results(job, TRV_TYPE(TRV_F32, (int64_t)job->count), scores));

    if (wants_json()) {
        print_json(job, scores);
    } else if (top_count > 0) {
        print_best(job, scores);
    } else {
        for (size_t i = 0; !job->is_saved && i < job->count; i++) {
            printf("%.9g\n", scores[i]);
        }
    }
    return TRV_OK;
}

static trv_status run(text_list operands) {
    if (!query) {
        usage_error("give the query with -q");
    }
    return with_encoder(operands.items[0], TRV_ENCODER_RERANKS, rerank);
}

const command rerank_command = {
    .name = "rerank",
    .operands = "MODEL",
    .summary = "Score how well each line of a text answers a query",
    .example =
        "cross-encoder/ms-marco-MiniLM-L6-v2 -q 'How do tides work?' -f passages.txt --top 3",
    .least_operands = 1,
    .most_operands = 1,
    .options = {rerank_options, encoder_options, runtime_options, device_options, hub_options,
                output_options},
    .run = run,
};
