// The command as one of several ranks, under mpirun or another launcher. Rank 0 reads the input,
// prints and writes the results. In a lone process, these calls do the obvious.
#ifndef TRIVET_APPS_RANKS_H
#define TRIVET_APPS_RANKS_H

#include <trivet/communicator.h>

// Joins the job if a launcher has started this process, and silences every rank but the first.
TRV_MUST_USE trv_status join_ranks(void);

// Ends the command with the error of whichever rank has one, printed once. Gives the exit status,
// which for an error of this rank's own is `failure`.
int leave_ranks(trv_status status, int failure);

// NULL in a lone process.
trv_communicator *ranks(void);
bool is_first_rank(void);

// This rank's part of the threads that a lone process would take here.
size_t share_of_threads(size_t thread_count);

// Gives every rank the value that rank 0 has.
#define SHARE(variable) trv_communicator_broadcast(ranks(), 0, &(variable), sizeof(variable))

// The same for a text, which may be NULL, and for the `status` with which rank 0 got it. The text
// ends in a NUL, and lasts as long as the command.
TRV_MUST_USE trv_status share_text(trv_status status, const char **text, size_t *size);

// Fails on every rank unless all have this text.
TRV_MUST_USE trv_status expect_same(const char *what, const char *text);

// Calls `job` on rank 0, then on the first rank of each other machine, and then on the rest, so
// that what one has put in a cache is there for the others.
TRV_MUST_USE trv_status take_turns(trv_status (*job)(void *user), void *user);

// The path with this rank's number in place of each "{rank}". NULL stays NULL.
const char *path_for_rank(const char *path);

// The same for a file to be written, or NULL if that is left to rank 0.
const char *output_for_rank(const char *path);

#endif
