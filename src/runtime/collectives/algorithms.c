// A small all-reduce waits for the network's latency, so each rank sends its operand to all, and
// all compute the whole result in one round. A large one waits for bandwidth, so rank r combines
// piece r alone and then hands it out: two rounds, and 2 (n - 1) / n of the operand instead of
// n - 1 times it. Either way an element is ((x0 + x1) + x2) + ..., so its bits do not depend on the
// size of the value that it is part of.
#include "runtime/collectives/algorithms.h"

#include <string.h>

#include "base/allocator.h"
#include "base/arithmetic.h"
#include "kernels/vector.h"

enum {
    SMALL_BYTES = 32 << 10,
    TILE_ELEMENTS = 512,
};

typedef struct reduction {
    trv_communicator *communicator;
    trv_purpose purpose;
    size_t element_size;
    trv_dtype computed;

    trv_map_kernel *combine;
    trv_map_kernel *widen; // For f16 and bf16, as is `narrow`.
    trv_map_kernel *narrow;
    trv_map_kernel *divide; // For a mean.
} reduction;

static void reduce_tile(const reduction *self, const char *own, size_t offset, size_t count,
                        char *out) {
    double sum[TILE_ELEMENTS];
    double term[TILE_ELEMENTS];
    const trv_communicator_options *job = &self->communicator->options;
    void *result = self->widen ? (void *)sum : out + offset;
    const void *so_far = NULL;

    for (size_t rank = 0; rank < job->rank_count; rank++) {
        const void *next =
            (rank == job->rank ? own : trv_communicator_received(self->communicator, rank)) +
            offset;
        if (self->widen) {
            self->widen(so_far ? term : sum, next, NULL, NULL, count);
            next = so_far ? term : sum;
        }
        if (so_far) {
            self->combine(result, so_far, next, NULL, count);
        }
        so_far = so_far ? result : next;
    }

    if (self->divide) {
        for (size_t i = 0; i < count; i++) {
            trv_element_set_i64(self->computed, term, i, (int64_t)job->rank_count);
        }
        self->divide(result, result, term, NULL, count);
    }
    if (self->narrow) {
        self->narrow(out + offset, result, NULL, NULL, count);
    }
}

// Combines `size` bytes of this rank's with those just received.
static void reduce_received(const reduction *self, const char *own, size_t size, char *out) {
    size_t tile_size = TILE_ELEMENTS * self->element_size;
    for (size_t offset = 0; offset < size; offset += tile_size) {
        reduce_tile(self, own, offset, TRV_MIN(tile_size, size - offset) / self->element_size, out);
    }
}

static trv_status reduce_whole(const reduction *self, const char *in, size_t size, char *out) {
    TRV_TRY(trv_communicator_round(self->communicator, &self->purpose, (trv_payload){in, size}));
    reduce_received(self, in, size, out);
    return TRV_OK;
}

static trv_status reduce_by_pieces(const reduction *self, const char *in, size_t size, char *out) {
    trv_communicator *communicator = self->communicator;
    const trv_communicator_options *job = &communicator->options;
    size_t piece = trv_round_up(trv_divide_up(size, job->rank_count), TRV_ALIGNMENT);
    size_t start = TRV_MIN(job->rank * piece, size);
    trv_payload reduced = {out + start, TRV_MIN(piece, size - start)};

    TRV_TRY(trv_communicator_round(communicator, &self->purpose, (trv_payload){in, size, piece}));
    reduce_received(self, in + start, reduced.size, out + start);

    TRV_TRY(trv_communicator_round(communicator, &self->purpose, reduced));
    for (size_t rank = 0; rank * piece < size; rank++) {
        if (rank != job->rank) {
            memcpy(out + rank * piece, trv_communicator_received(communicator, rank),
                   TRV_MIN(piece, size - rank * piece));
        }
    }
    return TRV_OK;
}

trv_status trv_run_all_reduce(trv_communicator *communicator, trv_isa isa,
                              const trv_all_reduce_attributes *attributes, const trv_type *type,
                              const void *in, void *out) {
    const char *verb = attributes->is_mean ? "mean" : trv_ops[attributes->combiner].name;
    char name[32] = "all_reduce ";
    memcpy(name + strlen(name), verb, strlen(verb) + 1);

    trv_dtype computed = trv_dtype_computed(type->dtype);
    bool is_half = computed != type->dtype;
    reduction self = {
        communicator,
        trv_purpose_of(name, -1, type),
        trv_dtype_size(type->dtype),
        computed,
        .combine = trv_find_map_kernel(isa, (trv_elementwise)attributes->combiner, computed),
        .widen = is_half ? trv_find_convert_kernel(isa, type->dtype, computed) : NULL,
        .narrow = is_half ? trv_find_convert_kernel(isa, computed, type->dtype) : NULL,
        .divide = attributes->is_mean
                      ? trv_find_map_kernel(isa, (trv_elementwise)TRV_OP_DIV, computed)
                      : NULL,
    };

    // Two ranks send the same bytes either way.
    size_t size = trv_type_bytes(type);
    size_t rank_count = communicator->options.rank_count;
    bool is_whole = size <= SMALL_BYTES || rank_count == 2;
    size_t stride = is_whole ? TRV_PAYLOAD_SIZE : rank_count * TRV_PAYLOAD_SIZE;

    trv_status status = TRV_OK;
    pthread_mutex_lock(&communicator->lock);
    for (size_t start = 0; !status && (start == 0 || start < size); start += stride) {
        status = (is_whole ? reduce_whole : reduce_by_pieces)(
            &self, (const char *)in + start, TRV_MIN(stride, size - start), (char *)out + start);
    }
    pthread_mutex_unlock(&communicator->lock);
    return status;
}

// An operand is a series of runs of `run` bytes, and in the result each is followed by the same run
// of the next rank. Places the operand's bytes from `start` up to `end`.
static void interleave(char *out, const char *from, size_t start, size_t end, size_t run,
                       size_t rank_count) {
    while (start < end) {
        size_t size = TRV_MIN(run - start % run, end - start);
        memcpy(out + start / run * run * rank_count + start % run, from, size);
        from += size;
        start += size;
    }
}

trv_status trv_run_all_gather(trv_communicator *communicator, int axis, const trv_type *type,
                              const void *in, void *out) {
    const trv_communicator_options *job = &communicator->options;
    trv_purpose purpose = trv_purpose_of("all_gather along axis", axis, type);
    size_t size = trv_type_bytes(type);
    size_t run = trv_dtype_bytes(type->dtype, trv_type_span(type, axis, type->rank));

    trv_status status = TRV_OK;
    pthread_mutex_lock(&communicator->lock);
    for (size_t start = 0; !status && (start == 0 || start < size); start += TRV_PAYLOAD_SIZE) {
        trv_payload own = {(const char *)in + start, TRV_MIN(TRV_PAYLOAD_SIZE, size - start)};
        status = trv_communicator_round(communicator, &purpose, own);
        for (size_t rank = 0; !status && own.size > 0 && rank < job->rank_count; rank++) {
            const char *from =
                rank == job->rank ? own.data : trv_communicator_received(communicator, rank);
            interleave((char *)out + rank * run, from, start, start + own.size, run,
                       job->rank_count);
        }
    }
    pthread_mutex_unlock(&communicator->lock);
    return status;
}

trv_status trv_run_broadcast(trv_communicator *communicator, size_t root, const trv_type *type,
                             const void *in, void *out) {
    trv_purpose purpose = trv_purpose_of("broadcast from rank", (int64_t)root, type);
    bool is_root = communicator->options.rank == root;
    size_t size = trv_type_bytes(type);

    trv_status status = TRV_OK;
    pthread_mutex_lock(&communicator->lock);
    for (size_t start = 0; !status && (start == 0 || start < size); start += TRV_PAYLOAD_SIZE) {
        trv_payload own = {(const char *)in + start, TRV_MIN(TRV_PAYLOAD_SIZE, size - start)};
        status = trv_communicator_round(communicator, &purpose, is_root ? own : (trv_payload){0});
        const char *from = is_root ? own.data : trv_communicator_received(communicator, root);
        if (!status && from != (char *)out + start) {
            memcpy((char *)out + start, from, own.size);
        }
    }
    pthread_mutex_unlock(&communicator->lock);
    return status;
}

trv_status trv_run_barrier(trv_communicator *communicator) {
    trv_purpose purpose = trv_purpose_of("a barrier", -1, NULL);
    pthread_mutex_lock(&communicator->lock);
    trv_status status = trv_communicator_round(communicator, &purpose, (trv_payload){0});
    pthread_mutex_unlock(&communicator->lock);
    return status;
}

trv_status trv_communicator_broadcast(trv_communicator *communicator, size_t root, void *data,
                                      size_t size) {
    size_t rank_count = trv_communicator_rank_count(communicator);
    TRV_REQUIRE_ARGUMENT(data || size == 0);
    TRV_REQUIRE(root < rank_count, TRV_OUT_OF_RANGE, "there is no rank %zu among %zu", root,
                rank_count);

    trv_type type = TRV_TYPE(TRV_U8, (int64_t)TRV_MIN(size, INT64_MAX));
    TRV_TRY(trv_type_check(&type));
    data = data ? data : &type;
    return rank_count > 1 ? trv_run_broadcast(communicator, root, &type, data, data) : TRV_OK;
}
