// Runs each job at a usual size and at ten times that, and prints how the CPU time and the peak
// memory of each step grew: for the shape of input where they grew most or, given a filter, for
// every shape whose "SUBJECT/SHAPE" contains it, with what the larger size took. The jobs are in
// scaling/.
//
//     bench_scaling [ROUNDS [FILTER]]
#include <ftw.h>
#include <malloc.h>
#include <time.h>

#include "base/file.h"
#include "base/file_output.h"
#include "base/number.h"
#include "scaling/trial.h"

enum {
    GROWTH = 10,
    MOST_STEPS = 16,
    DEFAULT_ROUNDS = 5,

    // Less counts as this much, since arenas and buffers grow by whole blocks.
    LEAST_BYTES = 256 << 10,
};

// At the usual size and at the larger one: the least time of any round, and the most bytes.
typedef struct step_cost {
    const char *name;
    const char *shape;
    double seconds[2];
    double bytes[2];
} step_cost;

typedef struct cost_list {
    step_cost steps[MOST_STEPS];
    size_t count;
} cost_list;

static struct {
    size_t live;
    size_t peak;

    cost_list costs;
    step_cost *step;
    bool is_larger;
    size_t live_before;
    double start;
} meter;

static char folder[4096];

static void *counted_allocate(void *user, size_t size, size_t alignment) {
    void *memory = trv_system_allocator.allocate(user, size, alignment);
    meter.live += malloc_usable_size(memory);
    meter.peak = TRV_MAX(meter.peak, meter.live);
    return memory;
}

static void counted_free(void *user, void *memory) {
    meter.live -= malloc_usable_size(memory);
    trv_system_allocator.free(user, memory);
}

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static step_cost *find_step(cost_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->steps[i].name, name) == 0) {
            return &list->steps[i];
        }
    }

    require(list->count < MOST_STEPS ? TRV_OK : trv_fail(TRV_OUT_OF_RANGE, "too many steps"));
    list->steps[list->count] = (step_cost){name, NULL, {1e9, 1e9}, {LEAST_BYTES, LEAST_BYTES}};
    return &list->steps[list->count++];
}

bool begin_step(trial *run, const char *name) {
    run->other_bytes = 0;
    meter.step = find_step(&meter.costs, name);
    meter.live_before = meter.peak = meter.live;
    meter.start = cpu_seconds();
    return true;
}

bool end_step(trial *run) {
    double seconds = cpu_seconds() - meter.start;
    double bytes = (double)(meter.peak - meter.live_before + run->other_bytes);
    meter.step->seconds[meter.is_larger] = TRV_MIN(meter.step->seconds[meter.is_larger], seconds);
    meter.step->bytes[meter.is_larger] = TRV_MAX(meter.step->bytes[meter.is_larger], bytes);
    return false;
}

void *trial_allocate(trial *run, size_t count, size_t size) {
    void *memory = trv_allocate(&run->arena.allocator, count, size);
    require(TRV_ALLOCATED(memory));
    return memory;
}

const char *trial_path(trial *run, const char *name) {
    const char *path = trv_path_join(&run->arena.allocator, folder, name);
    require(TRV_ALLOCATED(path));
    return path;
}

const char *trial_file(trial *run, const char *name, trv_string text) {
    const char *path = trial_path(run, name);
    require(trv_file_write(&run->arena.allocator, path, text));
    return path;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void run_trial(const job *work, size_t shape, bool is_larger) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = 1;
    options.allocator = &(trv_allocator){counted_allocate, counted_free};

    trial run = {work->usual_size * (is_larger ? GROWTH : 1)};
    trv_arena_init(&run.arena, &trv_system_allocator);
    require(trv_runtime_create(&options, &run.runtime));
    require(trv_session_open(run.runtime, NULL, &run.session));
    meter.is_larger = is_larger;
    work->run(&run, shape);

    trv_arena_clear(&run.arena);
    trv_session_release(run.session);
    trv_runtime_release(run.runtime);
}

static double growth_of(const double pair[2]) {
    return pair[1] / pair[0];
}

static void print_row(const job *work, const step_cost *slowest, const step_cost *largest,
                      bool has_amounts) {
    printf("| %s | %s | %.1f (%s) | %.1f (%s) |", work->subject, slowest->name,
           growth_of(slowest->seconds), slowest->shape, growth_of(largest->bytes), largest->shape);
    if (has_amounts) {
        printf(" %.1f ms, %.1f MB", slowest->seconds[1] * 1e3, largest->bytes[1] / 1e6);
    }
    putchar('\n');
    fflush(stdout);
}

static void measure(const job *work, long rounds, const char *filter) {
    cost_list slowest = {0};
    cost_list largest = {0};
    for (size_t shape = 0; work->shape_name(shape); shape++) {
        char name[128];
        trv_format(name, sizeof name, "%s/%s", work->subject, work->shape_name(shape));
        meter.costs.count = 0;
        for (long i = 0; i < 2 * rounds && (!filter || strstr(name, filter)); i++) {
            run_trial(work, shape, i % 2 == 0);
        }

        for (size_t i = 0; i < meter.costs.count; i++) {
            step_cost *cost = &meter.costs.steps[i];
            step_cost *slow = find_step(&slowest, cost->name);
            step_cost *large = find_step(&largest, cost->name);
            cost->shape = work->shape_name(shape);
            if (!slow->shape || growth_of(cost->seconds) > growth_of(slow->seconds)) {
                *slow = *cost;
            }
            if (!large->shape || growth_of(cost->bytes) > growth_of(large->bytes)) {
                *large = *cost;
            }
            if (filter) {
                print_row(work, cost, cost, true);
            }
        }
    }

    for (size_t i = 0; i < slowest.count && !filter; i++) {
        print_row(work, &slowest.steps[i], &largest.steps[i], false);
    }
}

int main(int count, char **arguments) {
    long rounds = count > 1 ? strtol(arguments[1], NULL, 10) : DEFAULT_ROUNDS;
    const char *parent = getenv("TMPDIR");
    trv_format(folder, sizeof folder, "%s/trivet-scaling-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(folder)) {
        perror(folder);
        return 1;
    }
    atexit(remove_folder);

#ifdef M_MMAP_MAX
    // Otherwise only the larger size would pay for fresh pages in every round.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
#endif

    puts("| Usual size | Step | Growth of CPU time | Growth of peak memory |\n|---|---|---|---|");
    const job *const jobs[] = {&graph_job, &text_job, &generation_job, &matrix_job};
    for (size_t i = 0; i < TRV_COUNT_OF(jobs); i++) {
        measure(jobs[i], rounds, count > 2 ? arguments[2] : NULL);
    }
    return 0;
}
