// Fits a line by gradient descent, with the samples divided among the ranks. Each computes the
// gradient of its own, and one all-reduce gives all of them the whole.
//
//     mpirun -n 4 example_data_parallel
#include <stdio.h>

#include <trivet/mpi.h>
#include <trivet/trivet.h>

enum {
    SAMPLES = 101,
    STEPS = 200
};

// The library never ends the job. That is the application's to do.
static void check(trv_status status) {
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

// w - rate * X^T (X w - y) / SAMPLES, where this rank has `count` rows of X from `first` on.
static trv_value *step(trv_builder *g, trv_value *w, int64_t first, int64_t count) {
    // The samples are y = 3 t^2 - 1 for t from 0 to 1, and a row of X is (t, 1).
    trv_value *t = trv_iota(g, TRV_TYPE(TRV_F32, count, 1), 0);
    t = trv_add(g, t, trv_integer(g, TRV_F32, first));
    t = trv_div(g, t, trv_scalar(g, TRV_F32, SAMPLES - 1));
    trv_value *y = trv_mul(g, trv_mul(g, t, t), trv_scalar(g, TRV_F32, 3));
    y = trv_sub(g, y, trv_scalar(g, TRV_F32, 1));
    trv_value *columns[] = {t, trv_full(g, TRV_TYPE(TRV_F32, count, 1), 1)};
    trv_value *x = trv_concat(g, columns, 2, 1);

    trv_value *errors = trv_sub(g, trv_matmul(g, x, w), y);
    trv_value *own = trv_matmul(g, trv_transpose(g, x, TRV_INTS(1, 0)), errors);
    trv_value *gradient = trv_all_reduce(g, TRV_REDUCE_SUM, own);
    return trv_sub(g, w, trv_mul(g, gradient, trv_scalar(g, TRV_F32, 1.0 / SAMPLES)));
}

static void train(trv_stream *stream, int64_t rank, int64_t rank_count) {
    trv_builder *g = trv_stream_builder(stream);
    int64_t first = SAMPLES * rank / rank_count;
    int64_t count = SAMPLES * (rank + 1) / rank_count - first;

    size_t scope = trv_scope_begin(g);
    trv_value *w = trv_full(g, TRV_TYPE(TRV_F32, 2, 1), 0);
    for (int i = 1; i <= STEPS; i++) {
        w = trv_scope_end(g, scope, step(g, w, first, count));

        trv_tensor *weights = NULL;
        check(trv_stream_read(stream, w, &weights));
        const float *line = trv_tensor_data(weights);
        if (rank == 0 && (i == 1 || i == STEPS)) {
            printf("step %d: slope %.7f intercept %.7f\n", i, line[0], line[1]);
        }
        trv_tensor_release(weights);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    trv_communicator *ranks = NULL;
    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    trv_stream *stream = NULL;
    check(trv_mpi_communicator_create(MPI_COMM_WORLD, &ranks));
    check(trv_runtime_create(NULL, &runtime));
    check(trv_session_open(runtime, "cpu", &session));
    check(trv_session_set_communicator(session, ranks));
    check(trv_stream_create(session, NULL, &stream));

    train(stream, (int64_t)trv_communicator_rank(ranks),
          (int64_t)trv_communicator_rank_count(ranks));

    trv_stream_release(stream);
    trv_session_release(session);
    trv_runtime_release(runtime);
    trv_communicator_release(ranks);
    MPI_Finalize();
    return 0;
}
