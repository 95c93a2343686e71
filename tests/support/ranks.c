#include "support/ranks.h"

#include <pthread.h>
#include <string.h>

typedef struct member {
    test_rank rank;
    struct team *team;
    const trv_transfer *transfers;
    trv_status verdict;
} member;

typedef struct team {
    trv_status (*job)(test_rank *self, void *context);
    void *context;
    pthread_barrier_t barrier;
    member members[MOST_TEST_RANKS];
} team;

static trv_status exchange(void *user, const trv_transfer *transfers) {
    member *self = user;
    size_t own = self->rank.rank;
    self->transfers = transfers;
    self->rank.round_count++;

    pthread_barrier_wait(&self->team->barrier);
    for (size_t rank = 0; rank < self->rank.rank_count; rank++) {
        const trv_transfer *sent = &self->team->members[rank].transfers[own];
        if (rank != own) {
            memcpy(transfers[rank].incoming, sent->outgoing, sent->outgoing_size);
            self->rank.byte_count += transfers[rank].outgoing_size;
        }
    }
    pthread_barrier_wait(&self->team->barrier);
    return TRV_OK;
}

static void *run_member(void *user) {
    member *self = user;
    trv_status status = self->team->job(&self->rank, self->team->context);
    self->verdict = trv_communicator_agree(self->rank.communicator, "the end", status);
    return NULL;
}

static void join_team(team *all, size_t rank, size_t rank_count) {
    member *self = &all->members[rank];
    test_rank *own = &self->rank;
    *self = (member){{rank, rank_count}, all};
    own->runtime = test_runtime(1, &own->watched);

    trv_communicator_options options = {sizeof options, rank, rank_count,
                                        exchange,       self, .allocator = &own->watched.allocator};
    assert_ok(trv_communicator_create(&options, &own->communicator));
    assert_ok(trv_session_open(own->runtime, "cpu", &own->session));
    assert_ok(trv_session_set_communicator(own->session, own->communicator));
}

// The last rank's allocation of that number is refused, unless it is 0.
static trv_status run_team(team *all, size_t rank_count, size_t refused) {
    pthread_t threads[MOST_TEST_RANKS];
    pthread_barrier_init(&all->barrier, NULL, (unsigned)rank_count);
    for (size_t rank = 0; rank < rank_count; rank++) {
        join_team(all, rank, rank_count);
    }

    watched_allocator *last = &all->members[rank_count - 1].rank.watched;
    last->fail_at = refused ? last->made + refused : 0;
    for (size_t rank = 0; rank < rank_count; rank++) {
        assert_int_equal(pthread_create(&threads[rank], NULL, run_member, &all->members[rank]), 0);
    }
    for (size_t rank = 0; rank < rank_count; rank++) {
        pthread_join(threads[rank], NULL);
    }
    pthread_barrier_destroy(&all->barrier);

    trv_status verdict = trv_status_retain(all->members[0].verdict);
    for (member *self = all->members; self < all->members + rank_count; self++) {
        assert_int_equal(trv_status_code(self->verdict), trv_status_code(verdict));
        assert_string_equal(trv_status_message(self->verdict), trv_status_message(verdict));
        trv_status_release(self->verdict);
        trv_communicator_release(self->rank.communicator);
        trv_session_release(self->rank.session);
        trv_runtime_release(self->rank.runtime);
        assert_int_equal(self->rank.watched.live, 0);
    }
    return verdict;
}

trv_status expect_error(trv_status status, const char *text) {
    if (!status || !strstr(trv_status_message(status), text)) {
        return status ? status : trv_fail(TRV_CHECK_FAILED, "expected the error \"%s\"", text);
    }
    trv_status_release(status);
    return TRV_OK;
}

trv_status run_on_ranks(size_t rank_count, trv_status (*job)(test_rank *self, void *context),
                        void *context) {
    return run_team(&(team){job, context}, rank_count, 0);
}

void fail_each_allocation_of_a_rank(trv_status (*job)(test_rank *self, void *context),
                                    void *context) {
    for (size_t number = 1;; number++) {
        team all = {job, context};
        trv_status status = run_team(&all, 2, number);
        const watched_allocator *watched = &all.members[1].rank.watched;
        if (watched->made < watched->fail_at) {
            assert_ok(status);
            assert_true(number > 1);
            return;
        }
        if (status) {
            assert_fails(status, TRV_OUT_OF_MEMORY, "");
        }
    }
}
