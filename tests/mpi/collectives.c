// For test_collectives.py, under mpirun.
//
//     mpi_collectives FOLDER COUNT   reads FOLDER/RANK.I.npy, and writes FOLDER/RANK.I.OP.npy
//     mpi_collectives                prints what becomes of wrong calls and of MPI's errors
#include <stdio.h>
#include <stdlib.h>

#include <trivet/mpi.h>
#include <trivet/trivet.h>

static bool sends_nowhere;

// MPI's profiling interface lets a program stand in for a call. This makes a real error.
int MPI_Isend(const void *data, int count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
              MPI_Request *request) {
    return PMPI_Isend(data, count, type, sends_nowhere ? 1000 : rank, tag, comm, request);
}

static void check(trv_status status) {
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void apply_each(trv_session *session, trv_stream *stream, const char *stem) {
    char path[4096];
    trv_tensor *input = NULL;
    snprintf(path, sizeof path, "%.4000s.npy", stem);
    check(trv_npy_load(trv_session_runtime(session), path, &input));

    trv_builder *g = trv_stream_builder(stream);
    trv_value *x = trv_constant(g, input);
    trv_dtype dtype = trv_tensor_type(input)->dtype;
    size_t rank_count = trv_communicator_rank_count(trv_session_communicator(session));
    bool is_bool = dtype == TRV_BOOL;
    struct {
        const char *name;
        trv_value *value;
    } results[7] = {{"sum"}, {"min"}, {"max"}, {"first"}, {"last"}, {"broadcast"}, {"mean"}};
    results[0].value = trv_all_reduce(g, is_bool ? TRV_REDUCE_XOR : TRV_REDUCE_SUM, x);
    results[1].value = trv_all_reduce(g, is_bool ? TRV_REDUCE_AND : TRV_REDUCE_MIN, x);
    results[2].value = trv_all_reduce(g, is_bool ? TRV_REDUCE_OR : TRV_REDUCE_MAX, x);
    trv_barrier(g);
    results[3].value = trv_all_gather(g, x, 0, rank_count);
    results[4].value = trv_all_gather(g, x, -1, rank_count);
    results[5].value = trv_broadcast_from(g, x, 1);
    results[6].value = dtype >= TRV_F16 ? trv_all_mean(g, x) : NULL;
    check(trv_builder_status(g));

    for (size_t i = 0; i < 7 && results[i].value; i++) {
        trv_tensor *output = NULL;
        snprintf(path, sizeof path, "%.4000s.%s.npy", stem, results[i].name);
        check(trv_stream_read(stream, results[i].value, &output));
        check(trv_npy_save(output, path));
        trv_tensor_release(output);
    }
    trv_tensor_release(input);
}

static void show(const char *title, trv_status status) {
    printf("%s: %s\n", title, status ? trv_status_message(status) : "fine");
    trv_status_release(status);
}

static trv_status start_barrier(trv_session *session) {
    trv_builder *builder = NULL;
    trv_function *function = NULL;
    trv_module *module = NULL;
    trv_executable *executable = NULL;
    trv_event *event = NULL;
    check(trv_builder_create(trv_session_runtime(session), &builder));
    trv_barrier(builder);
    check(trv_builder_finish(builder, &function));
    check(trv_module_from_function(function, &module));
    check(trv_session_compile(session, module, NULL, &executable));
    check(trv_executable_start(executable, NULL, 0, NULL, 0, NULL, &event));
    return trv_event_wait(event);
}

static void show_errors(trv_session *session) {
    trv_communicator *other = NULL;
    show("null", trv_mpi_communicator_create(MPI_COMM_NULL, &other));
    show("thread", start_barrier(session));

    check(trv_mpi_communicator_create(MPI_COMM_WORLD, &other));
    sends_nowhere = true;
    show("send", trv_communicator_agree(other, "sending", TRV_OK));
    sends_nowhere = false;
    trv_communicator_release(other);

    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    printf("handler: %s\n", handler == MPI_ERRORS_ARE_FATAL ? "kept" : "changed");
}

int main(int argc, char **argv) {
    trv_communicator *communicator = NULL;
    show("early", trv_mpi_communicator_create(MPI_COMM_WORLD, &communicator));
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});

    // The ranks are in reverse, so that nothing can rely on MPI_COMM_WORLD.
    int rank = 0;
    MPI_Comm reversed;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    check(trv_mpi_communicator_create(reversed, &communicator));
    MPI_Comm_free(&reversed);

    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    trv_stream *stream = NULL;
    check(trv_runtime_create(&(trv_runtime_options){sizeof(trv_runtime_options), 1}, &runtime));
    check(trv_session_open(runtime, "cpu", &session));
    check(trv_session_set_communicator(session, communicator));
    check(trv_stream_create(session, NULL, &stream));
    for (long i = 0; argc > 2 && i < strtol(argv[2], NULL, 10); i++) {
        char stem[4096];
        snprintf(stem, sizeof stem, "%s/%zu.%ld", argv[1], trv_communicator_rank(communicator), i);
        apply_each(session, stream, stem);
    }
    if (argc == 1) {
        show_errors(session);
    }

    MPI_Finalize();
    trv_stream_release(stream);
    trv_session_release(session);
    trv_communicator_release(communicator);
    trv_runtime_release(runtime);
    return 0;
}
