// Shortest paths from one vertex, by Bellman and Ford's method: products under min.plus, until no
// distance shrinks. Entry (i, j) is the length of the edge from i to j.
//
// Usage: example_shortest_paths EDGES.mtx VERTEX
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <trivet/trivet.h>

static trv_status relax(const trv_tensor *edges, trv_tensor *distances, bool *out_changed) {
    trv_einsum_options options;
    trv_einsum_options_init(&options);
    options.semiring = TRV_MIN_PLUS;

    trv_tensor *reached = NULL;
    trv_status status =
        trv_einsum("i,ij->j", (const trv_tensor *[]){distances, edges}, 2, &options, &reached);
    double *known = trv_tensor_data(distances);
    *out_changed = false;
    for (int64_t vertex = 0; vertex < trv_tensor_type(distances)->dims[0] && !status; vertex++) {
        double distance = ((const double *)trv_tensor_data(reached))[vertex];
        *out_changed |= distance < known[vertex];
        known[vertex] = fmin(distance, known[vertex]);
    }
    trv_tensor_release(reached);
    return status;
}

static trv_status print_distances(const trv_tensor *edges, trv_tensor *distances, int64_t source) {
    int64_t count = trv_tensor_type(distances)->dims[0];
    if (trv_tensor_type(edges)->dims[1] != count || source < 0 || source >= count) {
        return trv_status_create(TRV_INVALID_ARGUMENT,
                                 "expected a square matrix and one of its rows");
    }

    double *known = trv_tensor_data(distances);
    for (int64_t vertex = 0; vertex < count; vertex++) {
        known[vertex] = vertex == source ? 0 : INFINITY;
    }

    trv_status status = TRV_OK;
    bool changed = true;
    for (int64_t step = 0; changed && !status; step++) {
        status = step < count
                     ? relax(edges, distances, &changed)
                     : trv_status_create(TRV_INVALID_DATA, "a cycle has a negative length");
    }
    for (int64_t vertex = 0; vertex < count && !status; vertex++) {
        printf("%lld %g\n", (long long)vertex + 1, known[vertex]);
    }
    return status;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fprintf(stderr, "usage: %s EDGES.mtx VERTEX\n", arguments[0]);
        return 2;
    }

    // The fill value says that an edge which is not stored is infinitely long.
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = "Dense(SparseList(Element(inf)))";
    options.dtype = TRV_F64;

    trv_runtime *runtime = NULL;
    trv_tensor *edges = NULL;
    trv_tensor *distances = NULL;
    trv_status status = trv_runtime_create(NULL, &runtime);
    status = status ? status : trv_sparse_load(runtime, arguments[1], &options, &edges);
    if (!status) {
        trv_type vector = TRV_TYPE(TRV_F64, trv_tensor_type(edges)->dims[0]);
        status = trv_tensor_create(runtime, vector, NULL, 0, &distances);
    }
    status = status ? status : print_distances(edges, distances, atoi(arguments[2]) - 1LL);
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
    }

    trv_tensor_release(distances);
    trv_tensor_release(edges);
    trv_runtime_release(runtime);
    trv_status_release(status);
    return status != TRV_OK;
}
