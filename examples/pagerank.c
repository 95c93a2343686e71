// PageRank by power iteration. Entry (i, j) is the weight of the link from page i to page j.
//
// Usage: example_pagerank LINKS.mtx
#include <math.h>
#include <stdio.h>

#include <trivet/trivet.h>

static const double damping = 0.85;
static const double tolerance = 1e-10;

enum {
    MOST_STEPS = 1000
};

// `shares` is room for each page's rank divided by the weight of its links.
static trv_status step(const trv_tensor *links, const double *weights, trv_tensor *shares,
                       double *ranks, double *out_change) {
    size_t count = (size_t)trv_tensor_type(shares)->dims[0];
    double *share = trv_tensor_data(shares);
    double stranded = 0;
    for (size_t page = 0; page < count; page++) {
        share[page] = weights[page] > 0 ? ranks[page] / weights[page] : 0;
        stranded += weights[page] > 0 ? 0 : ranks[page];
    }

    trv_tensor *received = NULL;
    trv_status status =
        trv_einsum("ij,i->j", (const trv_tensor *[]){links, shares}, 2, NULL, &received);
    *out_change = 0;
    for (size_t page = 0; page < count && !status; page++) {
        double followed = ((const double *)trv_tensor_data(received))[page];
        double rank = damping * followed + (1 - damping + damping * stranded) / (double)count;
        *out_change += fabs(rank - ranks[page]);
        ranks[page] = rank;
    }
    trv_tensor_release(received);
    return status;
}

static trv_status iterate(const trv_tensor *links, const double *weights, trv_tensor *shares,
                          double *ranks) {
    size_t count = (size_t)trv_tensor_type(shares)->dims[0];
    for (size_t page = 0; page < count; page++) {
        ranks[page] = 1 / (double)count;
    }

    trv_status status = TRV_OK;
    double change = 1;
    for (int i = 0; i < MOST_STEPS && change > tolerance && !status; i++) {
        status = step(links, weights, shares, ranks, &change);
    }
    for (size_t page = 0; page < count && !status; page++) {
        printf("%zu %g\n", page + 1, ranks[page]);
    }
    return status;
}

static trv_status rank_pages(trv_runtime *runtime, const trv_tensor *links) {
    const int64_t *dims = trv_tensor_type(links)->dims;
    if (dims[0] != dims[1]) {
        return trv_status_create(TRV_INVALID_DATA, "the matrix of links must be square");
    }

    trv_sparse_options dense;
    trv_sparse_options_init(&dense);
    dense.format = TRV_FORMAT_DENSE;
    trv_tensor *weights = NULL;
    trv_tensor *shares = NULL;
    trv_tensor *ranks = NULL;
    trv_type vector = TRV_TYPE(TRV_F64, dims[0]);
    trv_status status = trv_sparse_reduce(TRV_REDUCE_SUM, links, TRV_INTS(1), &dense, &weights);
    status = status ? status : trv_tensor_create(runtime, vector, NULL, 0, &shares);
    status = status ? status : trv_tensor_create(runtime, vector, NULL, 0, &ranks);
    status =
        status ? status : iterate(links, trv_tensor_data(weights), shares, trv_tensor_data(ranks));

    trv_tensor_release(weights);
    trv_tensor_release(shares);
    trv_tensor_release(ranks);
    return status;
}

int main(int count, char **arguments) {
    if (count != 2) {
        fprintf(stderr, "usage: %s LINKS.mtx\n", arguments[0]);
        return 2;
    }

    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = TRV_FORMAT_CSR;
    options.dtype = TRV_F64;

    trv_runtime *runtime = NULL;
    trv_tensor *links = NULL;
    trv_status status = trv_runtime_create(NULL, &runtime);
    status = status ? status : trv_sparse_load(runtime, arguments[1], &options, &links);
    status = status ? status : rank_pages(runtime, links);
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
    }

    trv_tensor_release(links);
    trv_runtime_release(runtime);
    trv_status_release(status);
    return status != TRV_OK;
}
