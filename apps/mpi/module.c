#include "module.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include <trivet/mpi.h>

// A failure here is left to MPI's default handler, which ends the job.
static rank_place find_place(void) {
    MPI_Comm machine;
    int rank = 0;
    int count = 1;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &rank);
    MPI_Comm_size(machine, &count);

    cpu_set_t own;
    CPU_ZERO(&own);
    sched_getaffinity(0, sizeof own, &own);
    rank_place place = {(size_t)rank, (size_t)count, (size_t)CPU_COUNT(&own)};
    for (int root = 0; root < count; root++) {
        cpu_set_t common = own;
        MPI_Bcast(&common, sizeof common, MPI_BYTE, root, machine);
        CPU_AND(&common, &common, &own);
        place.processor_rank_count += root == rank || CPU_COUNT(&common) > 0;
    }

    MPI_Comm_free(&machine);
    return place;
}

static trv_status start(trv_communicator **out_communicator, rank_place *out_place) {
    int level = 0;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level) != MPI_SUCCESS) {
        return trv_status_create(TRV_SYSTEM_ERROR, "MPI_Init_thread failed");
    }
    *out_place = find_place();
    return trv_mpi_communicator_create(MPI_COMM_WORLD, out_communicator);
}

static bool meet(double seconds) {
    MPI_Request request;
    int is_done = 0;
    double end = MPI_Wtime() + seconds;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int code = MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (code == MPI_SUCCESS && !is_done && MPI_Wtime() < end) {
        code = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        usleep(1000);
    }
    return code == MPI_SUCCESS && is_done;
}

static void finish(void) {
    MPI_Finalize();
}

static void abort_job(int exit_status) {
    MPI_Abort(MPI_COMM_WORLD, exit_status);
}

const mpi_module trivet_mpi_module = {start, meet, finish, abort_job};
