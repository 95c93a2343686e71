#include <pthread.h>
#include <stdio.h>

#include "base/hash.h"
#include "promises/workloads.h"
#include "tensor/dtype.h"

void client_start(client *self, const client *from, size_t variant) {
    *self = (client){.variant = variant};
    trv_arena_init(&self->owned, &trv_system_allocator);
    if (from) {
        self->shared = (shared_objects){
            trv_session_retain(from->shared.session),       trv_module_retain(from->shared.module),
            trv_executable_retain(from->shared.executable), trv_tensor_retain(from->shared.tensor),
            trv_model_retain(from->shared.model),
        };
    }
}

// What came first goes first, and in half of the variants before what was made from it.
void client_end(client *self) {
    if (self->variant % 2) {
        trv_arena_clear(&self->owned);
    }
    trv_session_release(self->shared.session);
    trv_module_release(self->shared.module);
    trv_executable_release(self->shared.executable);
    trv_tensor_release(self->shared.tensor);
    trv_model_release(self->shared.model);
    trv_arena_clear(&self->owned);
}

trv_status client_prepare(client *self, trv_runtime *runtime, const workload *work) {
    STEP(self, trv_session_open(runtime, NULL, &self->shared.session));
    return work->prepare(self);
}

uint64_t expected_digest(const workload *work, size_t variant) {
    trv_runtime *runtime = test_runtime(1, NULL);
    client first;
    client_start(&first, NULL, 0);
    assert_ok(client_prepare(&first, runtime, work));

    client alone;
    client_start(&alone, &first, variant);
    assert_ok(work->use(&alone));
    client_end(&first);
    client_end(&alone);
    trv_runtime_release(runtime);
    return alone.digest;
}

void begin_attempt(client *self, size_t spared) {
    if (self->hindrance) {
        refuse_next(self->hindrance, spared);
    }
}

trv_status end_attempt(client *self, trv_status status, size_t *out_spared) {
    size_t refused = self->hindrance ? end_refusal(self->hindrance) : 0;
    if (trv_status_code(status) != TRV_OUT_OF_MEMORY || (!refused && self->late_failures == 0)) {
        *out_spared = SIZE_MAX;
        return status;
    }

    trv_status_release(status);
    self->failures++;
    self->late_failures -= !refused;
    *out_spared = refused;
    return TRV_OK;
}

#define DEFINE_OWN(kind)                                                  \
    static void release_##kind(void *handle) {                            \
        trv_##kind##_release(handle);                                     \
    }                                                                     \
    void own_##kind(client *self, trv_##kind *handle) {                   \
        assert_ok(trv_arena_adopt(&self->owned, release_##kind, handle)); \
    }
OWNED_KINDS(DEFINE_OWN)

void note_bytes(client *self, const void *data, size_t size) {
    self->digest = trv_hash(self->digest, data, size);
}

typedef struct sparse_note {
    client *self;
    const trv_type *type;
} sparse_note;

static trv_status note_entry(void *user, const int64_t *index, const void *value) {
    const sparse_note *note = user;
    note_bytes(note->self, index, note->type->rank * sizeof *index);
    note_bytes(note->self, value, trv_dtype_size(note->type->dtype));
    return TRV_OK;
}

void note_tensor(client *self, const trv_tensor *tensor) {
    const trv_type *type = trv_tensor_type(tensor);
    if (type->storage == TRV_DENSE) {
        note_bytes(self, trv_tensor_data(tensor), trv_tensor_size(tensor));
    } else {
        assert_ok(trv_sparse_visit(tensor, note_entry, &(sparse_note){self, type}));
    }
}

const char *client_path(client *self, const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char own_name[64];
    snprintf(own_name, sizeof own_name, "%zu-%s", self->variant, name);

    pthread_mutex_lock(&lock);
    const char *path = temporary_path(own_name);
    pthread_mutex_unlock(&lock);
    return path;
}

trv_status random_matrix(client *self, int64_t rows, int64_t columns, trv_tensor **out_tensor) {
    MAKE(self, tensor, matrix, trv_tensor_create, trv_session_runtime(self->shared.session),
         TRV_TYPE(TRV_F32, rows, columns), NULL, 0);
    uint64_t seed = self->variant + (uint64_t)rows;
    for (int64_t i = 0; i < rows * columns; i++) {
        ((float *)trv_tensor_data(matrix))[i] = random_float(&seed);
    }
    *out_tensor = matrix;
    return TRV_OK;
}
