// Each prompt of a request is a task, which waits, runs and ends.
//
// No KV cache is set aside for a task, since most answers end long before their limit. When a page
// is missing, cached prefixes go first, and then the youngest task is put back to wait. That costs
// its client only time: the same seed gives the same tokens again, and they are not sent twice.
#include "server/batch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "report.h"
#include "server/completion.h"
#include "server/prefix_cache.h"
#include "server/prompt_scores.h"

// A task waits for another's prefill if that will save it this many tokens.
#define WORTH_WAITING 64

typedef struct task {
    TAILQ_ENTRY(task) link;
    job *work;
    completion *request;
    size_t index; // Of its prompt.
    token_list prompt;

    // While it runs. It has no generation while its prompt is being scored.
    trv_context *context;
    trv_generation *generation;
    size_t reused;
} task;

TAILQ_HEAD(task_list, task);

struct batch {
    served_model *model;
    const server_settings *settings;
    prefix_cache cache;
    struct task_list waiting;
    struct task_list running; // The oldest first.
    bool is_full;             // A task was put back, and none has ended since.
    bool favours_short;       // In this step.

    task **members; // Of this step.
    trv_generation **generations;
    size_t capacity;
    size_t task_count;
};

batch *batch_create(served_model *model, const server_settings *settings) {
    batch *self = allocate(1, sizeof *self);
    *self = (batch){model, settings, {settings->prefix_bytes}};
    TAILQ_INIT(&self->waiting);
    TAILQ_INIT(&self->running);
    return self;
}

void batch_free(batch *self) {
    if (self) {
        while (prefix_cache_evict(&self->cache)) {
        }
        free(self->members);
        free(self->generations);
        free(self);
    }
}

// So that a step has room for every task.
static bool reserve_members(batch *self, size_t count) {
    if (count <= self->capacity) {
        return true;
    }

    task **members = try_reallocate(self->members, 2 * count, sizeof *members);
    trv_generation **generations =
        try_reallocate(self->generations, 2 * count, sizeof *generations);
    self->members = members ? members : self->members;
    self->generations = generations ? generations : self->generations;
    self->capacity = members && generations ? 2 * count : self->capacity;
    return members && generations;
}

void batch_add(batch *self, job *work) {
    completion *request = work->state;
    job_take_up(work);
    for (size_t i = 0; i < request->prompt_count; i++) {
        task *one =
            reserve_members(self, self->task_count + 1) ? try_allocate(1, sizeof *one) : NULL;
        if (!one) {
            break;
        }

        *one = (task){.work = work, .request = request, .index = i};
        one->prompt = (token_list){request->prompts[i].tokens, request->prompts[i].token_count};
        TAILQ_INSERT_TAIL(&self->waiting, one, link);
        self->task_count++;
        request->open_prompts++;
    }

    if (request->open_prompts == 0) {
        job_finish(work);
    }
}

static bool is_paused(const task *one) {
    return one->work->unsent > MOST_UNSENT_BYTES;
}

static prefix computed_part(const task *one) {
    size_t count = one->reused + trv_context_get_counts(one->context)->computed_tokens;
    size_t step = trv_context_step(one->context);
    return (prefix){one->context, count < step ? count : step};
}

static size_t prompt_left(const task *one) {
    size_t done = computed_part(one).count;
    return done < one->prompt.count ? one->prompt.count - done : 0;
}

// Takes a task off its list, and gives its context, which the caller then owns.
static prefix unlink_task(batch *self, task *one) {
    if (!one->context) {
        TAILQ_REMOVE(&self->waiting, one, link);
        return (prefix){0};
    }

    prefix computed = computed_part(one);
    TAILQ_REMOVE(&self->running, one, link);
    trv_generation_release(one->generation);
    one->generation = NULL;
    one->context = NULL;
    one->request->running_prompts--;
    return computed;
}

static void publish_gauges(const batch *self) {
    size_t counts[MODEL_METRIC_COUNT] = {0};
    const task *one = NULL;
    TAILQ_FOREACH(one, &self->running, link) {
        counts[is_paused(one) ? METRIC_PAUSED : METRIC_RUNNING]++;
    }
    TAILQ_FOREACH(one, &self->waiting, link) {
        counts[METRIC_WAITING]++;
    }
    counts[METRIC_CACHED_PROMPTS] = self->cache.count;
    counts[METRIC_KV_BYTES] = trv_model_kv_bytes(self->model->language.model);

    for (model_metric gauge = METRIC_RUNNING; gauge < MODEL_METRIC_COUNT; gauge++) {
        self->model->metrics.of[gauge] = counts[gauge];
    }
}

static void end_task(batch *self, task *one) {
    prefix computed = unlink_task(self, one);
    if (computed.context) {
        prefix_cache_put(&self->cache, computed);
        self->is_full = false;
    }
    if (--one->request->open_prompts == 0) {
        publish_gauges(self);
        finish_completion(one->work);
    }
    self->task_count--;
    free(one);
}

static void end_finished(batch *self, struct task_list *list) {
    for (task *one = TAILQ_FIRST(list), *next = NULL; one; one = next) {
        next = TAILQ_NEXT(one, link);
        if (job_is_over(one->work) || prompt_is_answered(one->request, one->index)) {
            end_task(self, one);
        }
    }
}

// One whose reader is behind, or else the youngest.
static task *choose_victim(batch *self) {
    task *one = NULL;
    TAILQ_FOREACH(one, &self->running, link) {
        if (is_paused(one)) {
            return one;
        }
    }
    return TAILQ_LAST(&self->running, task_list);
}

// After a lack of memory. False if the one running task has all that there is.
static bool make_room(batch *self) {
    if (prefix_cache_evict(&self->cache)) {
        return true;
    }
    if (TAILQ_FIRST(&self->running) == TAILQ_LAST(&self->running, task_list)) {
        return false;
    }

    task *victim = choose_victim(self);
    trv_context_release(unlink_task(self, victim).context);
    TAILQ_INSERT_HEAD(&self->waiting, victim, link);
    self->model->metrics.of[METRIC_PREEMPTIONS]++;
    self->is_full = true;
    return true;
}

// Consumes the status of a step that may be tried again. The task may be waiting afterwards.
static void settle(batch *self, task *one, trv_status status) {
    if (trv_status_code(status) == TRV_OUT_OF_MEMORY && make_room(self)) {
        trv_status_release(status);
    } else {
        accept_status(&one->work->error, status, NULL);
    }
}

// All else that a generation can refuse has been checked. The library names the trigger in a
// message about its schema.
static const char *parameter_at_fault(const completion *request, trv_status status) {
    if (strstr(trv_status_message(status), "after '" CALL_OPENING "'")) {
        return "tools";
    }
    return request->options.json_schema ? "response_format" : NULL;
}

static void start_generation(task *one) {
    const completion *request = one->request;
    trv_status status = trv_generation_create(one->context, one->prompt.items, one->prompt.count,
                                              &request->options, &one->generation);
    if (accept_status(&one->work->error, status, parameter_at_fault(request, status))) {
        size_t reused = trv_generation_get_counts(one->generation)->reused_tokens;
        one->reused = request->scores_prompt ? 0 : reused;
        job_take_up(one->work);
        begin_answers(one->work, one->index, one->reused);
    }
}

// The cached or running context that has computed most of the prompt.
static prefix find_source(batch *self, token_list tokens) {
    prefix best = prefix_cache_find(&self->cache, tokens);
    const task *other = NULL;
    TAILQ_FOREACH(other, &self->running, link) {
        size_t length = shared_length(tokens_of(computed_part(other)), tokens);
        best = length > best.count ? (prefix){other->context, length} : best;
    }
    return best;
}

static void start_task(batch *self, task *one) {
    const completion *request = one->request;
    prefix source = request->scores_prompt ? (prefix){0} : find_source(self, one->prompt);
    trv_status status = trv_context_clone(
        source.context ? source.context : self->model->language.context, &one->context);
    if (!accept_status(&one->work->error, status, NULL)) {
        return;
    }

    TAILQ_REMOVE(&self->waiting, one, link);
    TAILQ_INSERT_TAIL(&self->running, one, link);
    one->request->running_prompts++;
    one->reused = 0;

    status = trv_context_set_sampling(one->context, &request->sampling);
    if (accept_status(&one->work->error, status, NULL) && !request->scores_prompt) {
        start_generation(one);
    }
}

// Whether a running task is about to compute a good part of this one's prompt.
static bool should_follow(const batch *self, const task *one) {
    const task *other = NULL;
    TAILQ_FOREACH(other, &self->running, link) {
        if (!is_paused(other) && shared_length(other->prompt, one->prompt) >=
                                     computed_part(other).count + WORTH_WAITING) {
            return true;
        }
    }
    return false;
}

// The oldest task of the requests that have the fewest running, so that a request with many prompts
// does not keep the others out.
static task *next_to_start(const batch *self) {
    task *best = NULL;
    task *one = NULL;
    TAILQ_FOREACH(one, &self->waiting, link) {
        if ((!best || one->request->running_prompts < best->request->running_prompts) &&
            !job_is_over(one->work) && !is_paused(one) && !should_follow(self, one)) {
            best = one;
        }
    }
    return best;
}

// A slow reader takes no place, and one prompt's candidates take at most half of them.
static size_t places_taken(const batch *self) {
    size_t most = (self->settings->parallel + 1) / 2;
    size_t places = 0;
    const task *one = NULL;
    TAILQ_FOREACH(one, &self->running, link) {
        size_t count = one->request->options.candidate_count;
        places += is_paused(one) ? 0 : (count < most ? count : most);
    }
    return places;
}

static bool admit(batch *self) {
    bool has_started = false;
    task *next = NULL;
    while (places_taken(self) < (self->is_full ? 1 : self->settings->parallel) &&
           (next = next_to_start(self))) {
        start_task(self, next);
        has_started = true;
    }
    return has_started;
}

// The first in a batch gets the step's chunk of prefill. That is the oldest and the shortest by
// turns, so a long prompt neither holds up a short one nor starves.
static void order_members(batch *self, size_t count) {
    self->favours_short = !self->favours_short;
    for (size_t i = 1; i < count && self->favours_short; i++) {
        for (size_t k = i;
             k > 0 && prompt_left(self->members[k]) < prompt_left(self->members[k - 1]); k--) {
            task *shorter = self->members[k];
            self->members[k] = self->members[k - 1];
            self->members[k - 1] = shorter;
        }
    }
}

static size_t gather_members(batch *self) {
    size_t count = 0;
    task *one = NULL;
    TAILQ_FOREACH(one, &self->running, link) {
        if (one->generation && !is_paused(one) && !job_is_over(one->work)) {
            self->members[count++] = one;
        }
    }

    order_members(self, count);
    for (size_t i = 0; i < count; i++) {
        self->generations[i] = self->members[i]->generation;
    }
    return count;
}

static trv_status pull_pieces(task *one) {
    const trv_piece *piece = NULL;
    while (trv_generation_is_ready(one->generation)) {
        TRY(trv_generation_next(one->generation, &piece));
        if (!piece) {
            break;
        }
        add_piece(one->work, one->index, piece);
    }
    return TRV_OK;
}

// Room is made once a step, since that may be enough for all who lacked it.
static void run_members(batch *self, size_t count) {
    trv_status shared = trv_generation_advance(self->generations, count);
    trv_status shortage = TRV_OK;
    task *needy = NULL;
    self->model->metrics.of[METRIC_STEPS]++;

    for (size_t i = 0; i < count; i++) {
        task *one = self->members[i];
        job_take_up(one->work);
        trv_status status = shared ? trv_status_retain(shared) : pull_pieces(one);
        if (trv_status_code(status) == TRV_OUT_OF_MEMORY) {
            trv_status_release(shortage);
            shortage = status;
            needy = one;
        } else {
            accept_status(&one->work->error, status, NULL);
        }
        job_post_events(one->work, &one->request->output);
    }

    trv_status_release(shared);
    if (needy) {
        settle(self, needy, shortage);
    }
}

// A chunk for the oldest prompt that is to be scored, if there is one.
static bool score_next(batch *self) {
    task *one = NULL;
    TAILQ_FOREACH(one, &self->running, link) {
        if (one->generation || is_paused(one) || job_is_over(one->work)) {
            continue;
        }

        if (trv_context_step(one->context) == one->prompt.count) {
            start_generation(one);
        } else {
            job_take_up(one->work);
            settle(self, one, score_prompt_chunk(one->work, one->index, one->context));
        }
        return true;
    }
    return false;
}

bool batch_step(batch *self) {
    end_finished(self, &self->running);
    end_finished(self, &self->waiting);
    bool has_started = admit(self);
    bool has_scored = score_next(self);

    size_t count = gather_members(self);
    publish_gauges(self);
    if (count > 0) {
        run_members(self, count);
        end_finished(self, &self->running);
    }
    return has_started || has_scored || count > 0;
}
