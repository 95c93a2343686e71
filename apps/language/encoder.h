// What `embed` and `rerank` share: an encoder, the texts for it, and the report of what was cut.
#ifndef TRIVET_APPS_LANGUAGE_ENCODER_H
#define TRIVET_APPS_LANGUAGE_ENCODER_H

#include <trivet/encoder.h>

#include "options.h"

// -f, -p, -o, --prefix, --max-tokens and their relatives.
extern const option encoder_options[];

typedef struct encoder_job {
    trv_encoder *encoder;
    const trv_encoder_info *info;
    trv_encoding_options options;

    const char *source; // Of the texts, for messages.
    trv_text *texts;
    trv_text_usage *usage;
    size_t count;
    bool is_saved; // The results go to a file.
} encoder_job;

bool is_encoder_folder(const char *path);

// Downloads the model if need be.
TRV_MUST_USE trv_status load_encoder(const char *name, trv_dtype dtype, trv_encoder **out_encoder);

// Reads the texts, loads the model of that name, calls `run` and releases everything.
TRV_MUST_USE trv_status with_encoder(const char *name, trv_encoder_task task,
                                     trv_status (*run)(const encoder_job *job));

// Saves the results if that was asked for, and notes what was cut. For --json, opens the object.
TRV_MUST_USE trv_status report_results(const encoder_job *job, trv_type type, const float *results);

// Scales to length 1, unless all elements are 0.
void normalize(float *vector, size_t size);

typedef struct ranked {
    size_t index;
    float score;
} ranked;

// Of equal scores the earlier comes first, and NaN last.
void sort_best_first(ranked *items, size_t count);

#endif
