// One run of a job at one size. Each STEP(run, "name") { ... } in it is measured.
#ifndef TRV_BENCH_SCALING_TRIAL_H
#define TRV_BENCH_SCALING_TRIAL_H

#include "../timing.h"
#include "base/arena.h"
#include "base/writer.h"

typedef struct trial {
    size_t size;
    trv_runtime *runtime; // With one thread, and an allocator that counts.
    trv_session *session;
    trv_arena arena; // For the job's own data, which is not counted.

    // For what a step holds outside the allocator.
    size_t other_bytes;
} trial;

// A job is a kind of work on an input of one of several shapes.
typedef struct job {
    const char *subject; // With its usual size.
    size_t usual_size;
    const char *(*shape_name)(size_t shape); // NULL past the last.
    void (*run)(trial *run, size_t shape);
} job;

extern const job graph_job;
extern const job text_job;
extern const job generation_job;
extern const job matrix_job;

// The first gives true and the second false.
bool begin_step(trial *run, const char *name);
bool end_step(trial *run);
#define STEP(run, name) for (bool once = begin_step(run, name); once; once = end_step(run))

// Zeroed, and freed when the trial ends.
void *trial_allocate(trial *run, size_t count, size_t size);

// A path in a folder that is removed at exit, and the same with a text written there.
const char *trial_path(trial *run, const char *name);
const char *trial_file(trial *run, const char *name, trv_string text);

#endif
