#include "ranks.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "input.h"
#include "mpi/module.h"
#include "report.h"

#define MODULE_FILE "trivet-mpi.so"
#define RANK_MARK "{rank}"

// Ranks that have agreed on an error meet at once. If they do not, the transport has failed.
#define MEETING_SECONDS 10.0

static const mpi_module *mpi;
static trv_communicator *communicator;
static rank_place place = {0, 1, 0, 1};

// Open MPI, then MPICH and its relatives, then any PMIx launcher, which does not give the size.
static const struct {
    const char *rank;
    const char *size;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMIX_RANK", "PMIX_SIZE"},
};

static bool is_set_to(const char *name, const char *value) {
    return environment(name) && strcmp(environment(name), value) == 0;
}

// The variable that holds this process's rank, or NULL if it is alone.
static const char *find_launcher(void) {
    for (size_t i = 0; i < COUNT_OF(launchers) && !is_set_to("TRIVET_MPI", "0"); i++) {
        if (environment(launchers[i].rank)) {
            return is_set_to(launchers[i].size, "1") ? NULL : launchers[i].rank;
        }
    }
    return NULL;
}

trv_status join_ranks(void) {
    const char *rank_variable = find_launcher();
    if (!rank_variable) {
        return TRV_OK;
    }

    // MPI's own plugins need its symbols.
    void *module = dlopen(MODULE_FILE, RTLD_NOW | RTLD_GLOBAL);
    mpi = module ? dlsym(module, "trivet_mpi_module") : NULL;
    if (!mpi) {
        return fail("this is rank %s of an MPI job, but Trivet's MPI module cannot be loaded (%s): "
                    "install it, or set TRIVET_MPI=0 to run each process alone",
                    environment(rank_variable), dlerror());
    }

    TRY(mpi->start(&communicator, &place));
    silence_notes(!is_first_rank());
    return is_first_rank() || freopen("/dev/null", "w", stdout) ? TRV_OK : fail_system("/dev/null");
}

// A launcher ends the other ranks as soon as one exits with a failure, so none does before rank 0
// has printed.
int leave_ranks(trv_status status, int failure) {
    failure = status ? failure : EXIT_FAILURE;
    status = trv_communicator_agree(communicator, "the end of the command", status);
    bool has_failed = report_error(trv_status_retain(status));

    if (communicator && has_failed && !mpi->meet(MEETING_SECONDS)) {
        silence_notes(is_first_rank());
        report_error(trv_status_retain(status));
        mpi->abort(failure);
    }
    if (communicator) {
        trv_communicator_release(communicator);
        communicator = NULL;
        mpi->finish();
    }
    trv_status_release(status);
    return has_failed ? failure : EXIT_SUCCESS;
}

trv_communicator *ranks(void) {
    return communicator;
}

bool is_first_rank(void) {
    return trv_communicator_rank(communicator) == 0;
}

// Fewer threads than processors mean a quota, which all ranks on the machine draw on.
size_t share_of_threads(size_t thread_count) {
    bool has_quota = thread_count < place.processor_count;
    size_t share =
        thread_count / (has_quota ? place.machine_rank_count : place.processor_rank_count);
    return share > 0 ? share : 1;
}

trv_status share_text(trv_status status, const char **text, size_t *size) {
    TRY(trv_communicator_agree(communicator, "reading the input", status));
    size_t shared_size = *text ? *size : SIZE_MAX;
    TRY(SHARE(shared_size));

    if (!is_first_rank()) {
        *text = shared_size == SIZE_MAX ? NULL : keep(allocate(shared_size + 1, 1));
        *size = *text ? shared_size : 0;
    }
    return *text ? trv_communicator_broadcast(communicator, 0, (char *)*text, *size) : TRV_OK;
}

trv_status expect_same(const char *what, const char *text) {
    const char *first = text;
    size_t size = strlen(text);
    TRY(share_text(TRV_OK, &first, &size));

    trv_status status =
        strcmp(first, text) == 0
            ? TRV_OK
            : fail("expected the %s of rank 0, '%s', found '%s'", what, first, text);
    return trv_communicator_agree(communicator, what, status);
}

trv_status take_turns(trv_status (*job)(void *user), void *user) {
    int own_turn = is_first_rank() ? 0 : place.machine_rank == 0 ? 1 : 2;
    for (int turn = 0; turn < 3; turn++) {
        trv_status status = turn == own_turn ? job(user) : TRV_OK;
        TRY(trv_communicator_agree(communicator, "taking turns", status));
    }
    return TRV_OK;
}

const char *path_for_rank(const char *path) {
    for (const char *mark; path && (mark = strstr(path, RANK_MARK));) {
        path = format_text("%.*s%zu%s", (int)(mark - path), path,
                           trv_communicator_rank(communicator), mark + strlen(RANK_MARK));
    }
    return path;
}

const char *output_for_rank(const char *path) {
    return path && (is_first_rank() || strstr(path, RANK_MARK)) ? path_for_rank(path) : NULL;
}
