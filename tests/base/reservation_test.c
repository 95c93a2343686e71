// Reserved address space: committing, clearing, and limits.
#include <string.h>
#include <sys/resource.h>

#include "base/reservation.h"
#include "support/test.h"

static void committing_more_keeps_what_is_there(void **state) {
    (void)state;
    trv_reservation reservation;
    assert_ok(trv_reservation_create((size_t)1 << 32, &reservation));
    assert_ok(trv_reservation_commit(&reservation, 0, 100));
    reservation.start[99] = 7;

    assert_ok(trv_reservation_commit(&reservation, 100, 1 << 20));
    assert_int_equal(reservation.start[99], 7);
    assert_int_equal(reservation.start[99 + (1 << 20)]++, 0);
    trv_reservation_free(&reservation);
}

static void clearing_zeroes_exactly_its_bytes(void **state) {
    (void)state;
    size_t granule = trv_reservation_granule();
    size_t size = 4 * granule;
    trv_reservation reservation;
    assert_ok(trv_reservation_create(size, &reservation));
    assert_ok(trv_reservation_commit(&reservation, 0, size));

    const size_t ranges[][2] = {{5, 9}, {granule, 3 * granule}, {granule - 1, 3 * granule + 1}};
    for (size_t i = 0; i < 3; i++) {
        memset(reservation.start, 1, size);
        trv_reservation_clear(&reservation, ranges[i][0], ranges[i][1] - ranges[i][0]);
        for (size_t at = 0; at < size; at++) {
            assert_int_equal(reservation.start[at], at < ranges[i][0] || at >= ranges[i][1]);
        }
    }
    trv_reservation_free(&reservation);
}

static void too_much_is_an_error_and_the_budget_heeds_a_limit(void **state) {
    (void)state;
    trv_reservation reservation;
    assert_fails(trv_reservation_create(SIZE_MAX / 4, &reservation), TRV_OUT_OF_MEMORY,
                 "address space");

    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 28, before.rlim_max}), 0);
    size_t budget = trv_reservation_budget();
    struct rlimit during;
    assert_int_equal(getrlimit(RLIMIT_AS, &during), 0);
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);

    // QEMU accepts this limit and does not set it.
    if (during.rlim_cur != 1 << 28) {
        skip();
    }
    assert_int_equal(budget, 1 << 26);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(committing_more_keeps_what_is_there),
        cmocka_unit_test(clearing_zeroes_exactly_its_bytes),
        cmocka_unit_test(too_much_is_an_error_and_the_budget_heeds_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
