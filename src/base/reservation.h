// Address space that gets its memory later, so that what lies in it can grow without moving.
//
// A reserved byte may not be touched until it is committed, and then starts as zero.
#ifndef TRV_BASE_RESERVATION_H
#define TRV_BASE_RESERVATION_H

#include "base/status.h"

typedef struct trv_reservation {
    char *start;
    size_t size;
} trv_reservation;

// The most that one reservation should ask for: the machine's memory or, if the process's address
// space is limited, the share of it that leaves room for everything else.
size_t trv_reservation_budget(void);

// The system's page size, to which a reservation is aligned.
size_t trv_reservation_granule(void);

TRV_MUST_USE trv_status trv_reservation_create(size_t size, trv_reservation *out_reservation);
void trv_reservation_free(trv_reservation *reservation);

// Bytes that are committed already keep their contents.
TRV_MUST_USE trv_status trv_reservation_commit(const trv_reservation *reservation, size_t offset,
                                               size_t size);

// Sets committed bytes to zero, and returns their memory to the system until they are next written.
void trv_reservation_clear(const trv_reservation *reservation, size_t offset, size_t size);

#endif
