// Reservations, as anonymous mappings that start without access.
#include "base/reservation.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/arithmetic.h"

size_t trv_reservation_granule(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

size_t trv_reservation_budget(void) {
    long granules = sysconf(_SC_PHYS_PAGES);
    size_t budget = granules > 0 ? (size_t)granules * trv_reservation_granule() : SIZE_MAX / 4;

    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        budget = TRV_MIN(budget, limit.rlim_cur / 4);
    }
    return budget;
}

trv_status trv_reservation_create(size_t size, trv_reservation *out_reservation) {
    *out_reservation = (trv_reservation){0};
    void *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TRV_REQUIRE(start != MAP_FAILED, TRV_OUT_OF_MEMORY,
                "out of address space for a reservation of %zu bytes", size);

#ifdef MADV_NOHUGEPAGE
    // A huge page would make megabytes resident for each scattered write.
    madvise(start, size, MADV_NOHUGEPAGE);
#endif
    *out_reservation = (trv_reservation){start, size};
    return TRV_OK;
}

void trv_reservation_free(trv_reservation *reservation) {
    if (reservation->start) {
        munmap(reservation->start, reservation->size);
    }
    *reservation = (trv_reservation){0};
}

trv_status trv_reservation_commit(const trv_reservation *reservation, size_t offset, size_t size) {
    size_t granule = trv_reservation_granule();
    size_t first = offset / granule * granule;
    size_t end = trv_round_up(offset + size, granule);
    TRV_REQUIRE(mprotect(reservation->start + first, end - first, PROT_READ | PROT_WRITE) == 0,
                TRV_OUT_OF_MEMORY, "out of memory: the system refused %zu more bytes", size);
    return TRV_OK;
}

// Only Linux promises zeros after this advice, and even it refuses for locked memory.
static bool discard(char *start, size_t size) {
#ifdef __linux__
    return madvise(start, size, MADV_DONTNEED) == 0;
#else
    (void)start;
    (void)size;
    return false;
#endif
}

void trv_reservation_clear(const trv_reservation *reservation, size_t offset, size_t size) {
    size_t granule = trv_reservation_granule();
    size_t first = trv_round_up(offset, granule);
    size_t end = (offset + size) / granule * granule;
    if (first >= end || !discard(reservation->start + first, end - first)) {
        memset(reservation->start + offset, 0, size);
        return;
    }

    memset(reservation->start + offset, 0, first - offset);
    memset(reservation->start + end, 0, offset + size - end);
}
