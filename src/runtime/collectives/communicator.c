// A communicator's life, its rounds, and the verdict on each.
#include "runtime/collectives/communicator.h"

#include <string.h>

#include "base/allocator.h"
#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/number.h"
#include "base/options.h"

// Raise it when a message, or the rounds of a collective, come to differ.
#define PROTOCOL_VERSION 2

typedef struct header {
    uint32_t version;
    uint32_t code; // Of the rank's error, whose text is then the payload.
    uint64_t digest;
    uint64_t flags;
    trv_purpose purpose;
    uint64_t failed_runs; // 0 in a vote.
} header;

enum {
    HEADER_SIZE = 3 * TRV_ALIGNMENT,
    MESSAGE_SIZE = HEADER_SIZE + TRV_PAYLOAD_SIZE,
};

_Static_assert(sizeof(header) <= HEADER_SIZE, "the payload starts behind the header");

void trv_communicator_options_init_sized(trv_communicator_options *options, size_t size) {
    trv_communicator_options defaults = {.size = sizeof defaults, .rank_count = 1};
    trv_options_fill(options, size, &defaults);
}

static trv_status allocate_messages(trv_communicator *self) {
    size_t count = self->options.rank_count;
    TRV_TRY(TRV_NEW(&self->allocator, self->transfers, count));
    return TRV_NEW_ALIGNED(&self->allocator, self->messages,
                           count > 1 ? 2 * count * MESSAGE_SIZE : 0);
}

trv_status trv_communicator_create(const trv_communicator_options *options,
                                   trv_communicator **out_communicator) {
    TRV_REQUIRE_ARGUMENT(out_communicator);
    *out_communicator = NULL;
    trv_communicator_options chosen;
    trv_communicator_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));

    const trv_allocator *allocator = chosen.allocator ? chosen.allocator : &trv_system_allocator;
    TRV_REQUIRE(chosen.rank < chosen.rank_count && chosen.rank_count <= TRV_LIMIT_RANKS,
                TRV_OUT_OF_RANGE, "expected one of at most %d ranks, found rank %zu of %zu",
                TRV_LIMIT_RANKS, chosen.rank, chosen.rank_count);
    TRV_REQUIRE(chosen.exchange || chosen.rank_count == 1, TRV_INVALID_ARGUMENT,
                "a communicator of several ranks needs an exchange callback");
    TRV_REQUIRE(allocator->allocate && allocator->free, TRV_INVALID_ARGUMENT,
                "an allocator needs both of its functions");

    trv_communicator *self = NULL;
    TRV_TRY(TRV_NEW(allocator, self, 1));
    *self = (trv_communicator){
        .allocator = *allocator, .options = chosen, .lock = PTHREAD_MUTEX_INITIALIZER};
    trv_status status = allocate_messages(self);
    if (status) {
        self->options.release = NULL;
        trv_communicator_release(self);
        return status;
    }

    *out_communicator = self;
    return TRV_OK;
}

trv_communicator *trv_communicator_retain(trv_communicator *communicator) {
    if (communicator) {
        trv_refcount_retain(&communicator->references);
    }
    return communicator;
}

void trv_communicator_release(trv_communicator *communicator) {
    if (!communicator || !trv_refcount_release(&communicator->references)) {
        return;
    }

    if (communicator->options.release) {
        communicator->options.release(communicator->options.user);
    }
    trv_allocator allocator = communicator->allocator;
    trv_status_release(communicator->failure);
    pthread_mutex_destroy(&communicator->lock);
    trv_free(&allocator, communicator->messages);
    trv_free(&allocator, communicator->transfers);
    trv_free(&allocator, communicator);
}

size_t trv_communicator_rank(const trv_communicator *communicator) {
    return communicator ? communicator->options.rank : 0;
}

size_t trv_communicator_rank_count(const trv_communicator *communicator) {
    return communicator ? communicator->options.rank_count : 1;
}

trv_purpose trv_purpose_of(const char *name, int64_t detail, const trv_type *type) {
    trv_purpose purpose = {.detail = detail};
    memcpy(purpose.name, name, strnlen(name, sizeof purpose.name - 1));
    if (type) {
        purpose.dtype = (int32_t)type->dtype;
        purpose.rank = type->rank;
        memcpy(purpose.dims, type->dims, (size_t)type->rank * sizeof *type->dims);
    }
    return purpose;
}

// ---- Messages ----

static char *message_from(const trv_communicator *self, size_t rank) {
    return self->messages + (self->options.rank_count + rank) * MESSAGE_SIZE;
}

static const header *header_from(const trv_communicator *self, size_t rank) {
    return (const header *)message_from(self, rank);
}

const char *trv_communicator_received(const trv_communicator *communicator, size_t rank) {
    return message_from(communicator, rank) + HEADER_SIZE;
}

// Gives the message's size.
static size_t compose(char *message, const header *head, trv_payload payload, size_t rank) {
    size_t start = TRV_MIN(rank * payload.piece, payload.size);
    size_t size = TRV_MIN(payload.size - start, payload.piece ? payload.piece : TRV_PAYLOAD_SIZE);
    memset(message, 0, HEADER_SIZE);
    memcpy(message, head, sizeof *head);
    if (size > 0) {
        memcpy(message + HEADER_SIZE, payload.data + start, size);
    }
    return HEADER_SIZE + size;
}

// A rank finds its own header, and its own error, among those that it receives.
static trv_status exchange(trv_communicator *self, const header *head, trv_payload payload) {
    size_t own = self->options.rank;
    compose(message_from(self, own), head, head->code ? payload : (trv_payload){0}, own);

    char *message = NULL;
    size_t size = 0;
    for (size_t rank = 0; rank < self->options.rank_count; rank++) {
        if (rank == own) {
            continue;
        }
        if (!message || payload.piece > 0) {
            message = self->messages + rank * MESSAGE_SIZE;
            size = compose(message, head, payload, rank);
        }
        self->transfers[rank] =
            (trv_transfer){message, size, message_from(self, rank), MESSAGE_SIZE};
    }
    return trv_annotate(self->options.exchange(self->options.user, self->transfers), "rank %zu",
                        own);
}

// ---- Verdicts ----

typedef struct purpose_text {
    char text[300];
} purpose_text;

static purpose_text describe(const trv_purpose *purpose) {
    trv_type type = {(trv_dtype)purpose->dtype, TRV_DENSE, purpose->rank};
    memcpy(type.dims, purpose->dims, sizeof type.dims);
    bool has_type = trv_dtype_is(type.dtype, TRV_KIND_ANY) && (unsigned)type.rank <= TRV_MAX_RANK;

    char detail[24] = "";
    if (purpose->detail >= 0) {
        trv_format(detail, sizeof detail, " %lld", (long long)purpose->detail);
    }
    purpose_text shown;
    trv_format(shown.text, sizeof shown.text, "%.31s%s%s%s", purpose->name, detail,
               has_type ? " of " : "", has_type ? TRV_SHOW_TYPE(&type) : "");
    return shown;
}

// The error of the first rank that has one. It names the rank unless all ranks have that error.
static trv_status first_error(const trv_communicator *self) {
    size_t count = self->options.rank_count;
    size_t first = 0;
    while (first < count && header_from(self, first)->code == TRV_CODE_OK) {
        first++;
    }
    if (first == count) {
        return TRV_OK;
    }

    const char *text = trv_communicator_received(self, first);
    bool is_common = true;
    for (size_t rank = 0; rank < count; rank++) {
        is_common = is_common && header_from(self, rank)->code != TRV_CODE_OK &&
                    strncmp(trv_communicator_received(self, rank), text, TRV_PAYLOAD_SIZE) == 0;
    }
    trv_status error =
        trv_fail((trv_code)header_from(self, first)->code, "%.*s", (int)TRV_PAYLOAD_SIZE, text);
    return is_common ? error : trv_annotate(error, "rank %zu", first);
}

// An error that explains why ranks are out of step says more than the fact that they are.
static trv_status check_step(const trv_communicator *self) {
    const header *first = header_from(self, 0);
    for (size_t rank = 1; rank < self->options.rank_count; rank++) {
        const header *other = header_from(self, rank);
        TRV_REQUIRE(other->version == first->version, TRV_UNSUPPORTED,
                    "ranks 0 and %zu run different versions of Trivet", rank);
        if (memcmp(&other->purpose, &first->purpose, sizeof first->purpose) != 0) {
            TRV_TRY(first_error(self));
            return trv_fail(TRV_INVALID_ARGUMENT,
                            "the ranks are out of step: rank 0 is at %s, and rank %zu at %s",
                            describe(&first->purpose).text, rank, describe(&other->purpose).text);
        }
        TRV_REQUIRE(other->failed_runs == first->failed_runs, TRV_INVALID_ARGUMENT,
                    "the ranks are out of step: a run has failed on rank %zu, which went on "
                    "without trv_communicator_agree",
                    other->failed_runs > first->failed_runs ? rank : 0);
    }
    return TRV_OK;
}

static trv_status run_round(trv_communicator *self, header head, trv_payload payload) {
    head.version = PROTOCOL_VERSION;
    if (!self->failure) {
        self->failure = exchange(self, &head, payload);
    }
    if (!self->failure) {
        self->failure = check_step(self);
    }
    return self->failure ? trv_status_retain(self->failure) : first_error(self);
}

trv_status trv_communicator_round(trv_communicator *communicator, const trv_purpose *purpose,
                                  trv_payload payload) {
    header head = {.purpose = *purpose, .failed_runs = atomic_load(&communicator->failed_runs)};
    return run_round(communicator, head, payload);
}

static trv_status count_votes(const trv_communicator *self, uint64_t *flags) {
    for (size_t rank = 0; rank < self->options.rank_count; rank++) {
        const header *vote = header_from(self, rank);
        TRV_REQUIRE(vote->digest == header_from(self, 0)->digest, TRV_INVALID_ARGUMENT,
                    "ranks 0 and %zu differ in %.31s", rank, vote->purpose.name);
        *flags |= vote->flags;
    }
    return TRV_OK;
}

trv_status trv_communicator_vote(trv_communicator *communicator, const char *stage,
                                 trv_status status, uint64_t digest, uint64_t *flags) {
    if (trv_communicator_rank_count(communicator) == 1) {
        return status;
    }

    const char *text = status ? trv_status_message(status) : "";
    header head = {0, trv_status_code(status), digest, *flags, trv_purpose_of(stage, -1, NULL)};
    pthread_mutex_lock(&communicator->lock);
    atomic_store(&communicator->failed_runs, 0);
    trv_status verdict = run_round(communicator, head, (trv_payload){text, strlen(text) + 1});
    if (!verdict) {
        verdict = count_votes(communicator, flags);
    }
    pthread_mutex_unlock(&communicator->lock);
    trv_status_release(status);
    return verdict;
}

trv_status trv_communicator_agree(trv_communicator *communicator, const char *stage,
                                  trv_status status) {
    return trv_communicator_vote(communicator, stage ? stage : "", status, 0, &(uint64_t){0});
}
