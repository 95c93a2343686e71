// A communicator over MPI. This is the whole of libtrivet_mpi; libtrivet itself does not link MPI.
#ifndef TRIVET_MPI_H
#define TRIVET_MPI_H

#include <mpi.h>

#include <trivet/communicator.h>

TRV_BEGIN_DECLARATIONS

// Every rank of `comm` calls this, between the application's MPI_Init and MPI_Finalize. It works on
// a duplicate, so its messages never meet the application's, and MPI's errors come back as
// statuses.
//
// Below MPI_THREAD_SERIALIZED, collectives run only on the thread that initialized MPI, and so not
// in asynchronous runs. Below MPI_THREAD_MULTIPLE, the application makes no MPI call during one.
TRV_API TRV_MUST_USE trv_status trv_mpi_communicator_create(MPI_Comm comm,
                                                            trv_communicator **out_communicator);

TRV_END_DECLARATIONS

#endif
