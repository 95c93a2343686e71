// A communicator's messages, as nonblocking sends and receives of bytes.
//
// MPI's own reductions are not used: they leave the order of a sum open, lack f16 and bf16, and do
// not say what becomes of a NaN.
#include <trivet/mpi.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// MPI's waits spin. That suits the few microseconds between ranks that are in step, but not a rank
// that shares its core, or waits for a download or a person. A sleep is a small share of the wait
// so far, and so adds little to it.
#define SPIN_SECONDS 50e-6
#define YIELD_SECONDS 20e-3
#define SLEEP_SHARE (1.0 / 32)
#define LONGEST_SLEEP_SECONDS 10e-3

typedef struct transport {
    MPI_Comm comm;
    int rank;
    int rank_count;
    bool needs_main_thread;
    MPI_Request requests[]; // A receive and a send for each rank.
} transport;

static trv_status status_of(int code, const char *call) {
    if (code == MPI_SUCCESS) {
        return TRV_OK;
    }

    char reason[MPI_MAX_ERROR_STRING] = "an unknown error";
    char message[MPI_MAX_ERROR_STRING + 64];
    MPI_Error_string(code, reason, &(int){0});
    snprintf(message, sizeof message, "%s failed: %s", call, reason);
    return trv_status_create(TRV_SYSTEM_ERROR, message);
}

// NULL if this thread may call MPI now.
static const char *find_obstacle(bool needs_main_thread) {
    int has_started = 0;
    int has_ended = 0;
    int is_main = 1;
    MPI_Initialized(&has_started);
    MPI_Finalized(&has_ended);
    if (!has_started || has_ended) {
        return has_ended ? "MPI has been finalized" : "MPI has not been initialized";
    }

    if (needs_main_thread) {
        MPI_Is_thread_main(&is_main);
    }
    return is_main
               ? NULL
               : "a collective on another thread than MPI's main one needs MPI_Init_thread with "
                 "MPI_THREAD_SERIALIZED";
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void pause_after(double waited) {
    if (waited > YIELD_SECONDS) {
        double seconds = waited * SLEEP_SHARE;
        seconds = seconds < LONGEST_SLEEP_SECONDS ? seconds : LONGEST_SLEEP_SECONDS;
        nanosleep(&(struct timespec){0, (long)(seconds * 1e9)}, NULL);
    } else if (waited > SPIN_SECONDS) {
        sched_yield();
    }
}

// One at a time, since MPI_Testall would hide the cause of a failure.
static trv_status wait_for_all(transport *self) {
    double start = seconds_now();
    for (int i = 0; i < 2 * self->rank_count;) {
        int is_done = 0;
        int code = MPI_Test(&self->requests[i], &is_done, MPI_STATUS_IGNORE);
        if (code != MPI_SUCCESS) {
            return status_of(code, "MPI_Test");
        }
        if (is_done) {
            i++;
        } else {
            pause_after(seconds_now() - start);
        }
    }
    return TRV_OK;
}

static trv_status post(transport *self, int rank, const trv_transfer *transfer) {
    int code = MPI_Irecv(transfer->incoming, (int)transfer->capacity, MPI_BYTE, rank, 0, self->comm,
                         &self->requests[rank]);
    if (code != MPI_SUCCESS) {
        return status_of(code, "MPI_Irecv");
    }
    code = MPI_Isend(transfer->outgoing, (int)transfer->outgoing_size, MPI_BYTE, rank, 0,
                     self->comm, &self->requests[self->rank_count + rank]);
    return status_of(code, "MPI_Isend");
}

// So that MPI does not go on using the buffers, as far as it can be told to stop.
static void abandon_requests(transport *self) {
    for (int i = 0; i < 2 * self->rank_count; i++) {
        if (self->requests[i] != MPI_REQUEST_NULL) {
            MPI_Cancel(&self->requests[i]);
            MPI_Request_free(&self->requests[i]);
        }
    }
}

// Each rank starts with its neighbour, so that they do not all send to one at once.
static trv_status exchange(void *user, const trv_transfer *transfers) {
    transport *self = user;
    const char *obstacle = find_obstacle(self->needs_main_thread);
    if (obstacle) {
        return trv_status_create(TRV_INVALID_ARGUMENT, obstacle);
    }

    trv_status status = TRV_OK;
    for (int distance = 1; !status && distance < self->rank_count; distance++) {
        int rank = (self->rank + distance) % self->rank_count;
        status = post(self, rank, &transfers[rank]);
    }
    status = status ? status : wait_for_all(self);
    if (status) {
        abandon_requests(self);
    }
    return status;
}

// Where MPI may not be called, the duplicate is left to MPI_Finalize.
static void release(void *user) {
    transport *self = user;
    if (!find_obstacle(self->needs_main_thread)) {
        MPI_Comm_free(&self->comm);
    }
    free(self);
}

// The duplicate inherits the handler that `comm` has meanwhile.
static trv_status duplicate(MPI_Comm comm, MPI_Comm *out_comm) {
    MPI_Errhandler handler;
    int code = MPI_Comm_get_errhandler(comm, &handler);
    if (code != MPI_SUCCESS) {
        return status_of(code, "MPI_Comm_get_errhandler");
    }

    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    code = MPI_Comm_dup(comm, out_comm);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return status_of(code, "MPI_Comm_dup");
}

// Takes over `comm`.
static trv_status wrap(MPI_Comm comm, bool needs_main_thread, trv_communicator **out_communicator) {
    int rank = 0;
    int rank_count = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &rank_count);
    transport *self = malloc(sizeof *self + 2 * (size_t)rank_count * sizeof(MPI_Request));
    if (!self) {
        MPI_Comm_free(&comm);
        return trv_status_create(TRV_OUT_OF_MEMORY, "out of memory");
    }

    *self = (transport){comm, rank, rank_count, needs_main_thread};
    for (int i = 0; i < 2 * rank_count; i++) {
        self->requests[i] = MPI_REQUEST_NULL;
    }

    trv_communicator_options options = {sizeof options, (size_t)rank, (size_t)rank_count,
                                        exchange,       self,         release};
    trv_status status = trv_communicator_create(&options, out_communicator);
    if (status) {
        release(self);
    }
    return status;
}

static const char *check_comm(MPI_Comm comm, bool *out_needs_main_thread) {
    const char *obstacle = find_obstacle(false);
    if (obstacle || comm == MPI_COMM_NULL) {
        return obstacle ? obstacle : "the communicator is MPI_COMM_NULL";
    }

    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    *out_needs_main_thread = level < MPI_THREAD_SERIALIZED;
    obstacle = find_obstacle(*out_needs_main_thread);

    int is_inter = 0;
    if (!obstacle) {
        MPI_Comm_test_inter(comm, &is_inter);
    }
    return is_inter ? "expected a group of ranks, found an intercommunicator" : obstacle;
}

trv_status trv_mpi_communicator_create(MPI_Comm comm, trv_communicator **out_communicator) {
    if (!out_communicator) {
        return trv_status_create(TRV_INVALID_ARGUMENT, "out_communicator is NULL");
    }
    *out_communicator = NULL;

    bool needs_main_thread = false;
    const char *obstacle = check_comm(comm, &needs_main_thread);
    if (obstacle) {
        return trv_status_create(TRV_INVALID_ARGUMENT, obstacle);
    }

    MPI_Comm own = MPI_COMM_NULL;
    trv_status status = duplicate(comm, &own);
    return status ? status : wrap(own, needs_main_thread, out_communicator);
}
