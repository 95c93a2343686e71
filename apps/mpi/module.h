// What the command needs from MPI. It is a module of its own, loaded only under a launcher, so that
// the command starts fast and runs where there is no MPI.
#ifndef TRIVET_APPS_MPI_MODULE_H
#define TRIVET_APPS_MPI_MODULE_H

#include <trivet/communicator.h>

typedef struct rank_place {
    size_t machine_rank; // Among the ranks on this machine.
    size_t machine_rank_count;
    size_t processor_count;      // That this rank may run on.
    size_t processor_rank_count; // The ranks that may run on any of those, this one included.
} rank_place;

typedef struct mpi_module {
    trv_status (*start)(trv_communicator **out_communicator, rank_place *out_place);

    // Whether all ranks get here within that time.
    bool (*meet)(double seconds);

    void (*finish)(void);
    void (*abort)(int exit_status);
} mpi_module;

TRV_API extern const mpi_module trivet_mpi_module;

#endif
