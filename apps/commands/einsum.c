// `trivet einsum`: one einsum over files, sparse or dense.
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "command.h"
#include "device.h"
#include "output.h"
#include "tensor_file.h"

static const char *output_path;
static const char *semiring_name = "plus.times";
static const char *mask_path;
static trv_dtype dtype;

static const option einsum_options[] = {
    {'o', "output", "FILE", "Write the result as .mtx, .tns or .npy, in place of showing it",
     .text = &output_path},
    {0, "semiring", "NAME", "plus.times (default), min.plus, max.times, max.min or or.and",
     .text = &semiring_name, .choices = "plus.times|min.plus|max.times|max.min|or.and"},
    {0, "mask", "FILE", "Compute only the elements that this tensor stores", .text = &mask_path},
    {0, "dtype", "TYPE", "Compute in f32, f64, i32, i64 or bool", .dtype = &dtype,
     .choices = "f32|f64|i32|i64|bool"},
    {0},
};

enum {
    SHOWN_CHILDREN = 8
};

// The number of letters that the spec gives an operand.
static int rank_in_spec(const char *spec, size_t operand) {
    int rank = 0;
    for (; *spec && *spec != '-'; spec++) {
        operand -= *spec == ',';
        rank += operand == 0 && isalpha((unsigned char)*spec);
    }
    return rank;
}

// A dense tensor is shown as a tree of Dense levels.
static trv_status show_tree(const trv_tensor *tensor) {
    const trv_type *type = trv_tensor_type(tensor);
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = "Element";
    for (int axis = 0; axis < type->rank; axis++) {
        options.format = format_text("Dense(%s)", options.format);
    }

    trv_tensor *tree = NULL;
    if (type->storage == TRV_DENSE) {
        TRY(trv_sparse_convert(tensor, &options, &tree));
    }
    trv_tensor *text = NULL;
    trv_status status = trv_sparse_print(tree ? tree : tensor, SHOWN_CHILDREN, &text);
    trv_tensor_release(tree);
    TRY(status);

    // The first line has the type of the tree, and not that of a dense result.
    const char *start = trv_tensor_data(text);
    const char *rest = memchr(start, '\n', trv_tensor_size(text));
    fputs(trv_type_describe(type).text, stdout);
    fwrite(rest, 1, trv_tensor_size(text) - (size_t)(rest - start), stdout);
    trv_tensor_release(text);
    return TRV_OK;
}

static trv_status deliver(const trv_tensor *result, double seconds) {
    if (output_path) {
        TRY(write_tensor_file(result, output_path));
    }
    if (!wants_json()) {
        return output_path ? TRV_OK : show_tree(result);
    }

    const trv_type *type = trv_tensor_type(result);
    put_open(NULL, '{');
    put_text("output", output_path);
    put_text("type", trv_type_describe(type).text);
    if (type->storage == TRV_SPARSE) {
        put_count("entries", trv_sparse_stored_count(result));
    }
    put_real("compute_ms", 1e3 * seconds);
    put_close('}');
    return TRV_OK;
}

// `tensors` gets the operands, the mask and the result.
static trv_status compute(trv_runtime *runtime, const char *spec, text_list paths,
                          trv_tensor **tensors) {
    for (size_t i = 0; i < paths.count; i++) {
        TRY(read_tensor_file(runtime, paths.items[i], TRV_DTYPE_NONE, rank_in_spec(spec, i),
                             &tensors[i]));
    }
    if (mask_path) {
        const char *arrow = strchr(spec, '>');
        TRY(read_tensor_file(runtime, mask_path, TRV_DTYPE_NONE,
                             arrow ? rank_in_spec(arrow, 0) : -1, &tensors[paths.count]));
    }

    trv_sparse_options stored;
    trv_sparse_options_init(&stored);
    stored.dtype = dtype;
    trv_einsum_options options;
    trv_einsum_options_init(&options);
    TRY(trv_semiring_from_name(semiring_name, &options.semiring));
    options.mask = tensors[paths.count];
    options.ignore_fills = options.semiring != TRV_PLUS_TIMES;
    options.result = &stored;

    double start = seconds_now();
    trv_tensor **result = &tensors[paths.count + 1];
    TRY(trv_einsum(spec, (const trv_tensor *const *)tensors, paths.count, &options, result));
    return deliver(*result, seconds_now() - start);
}

static trv_status run(text_list operands) {
    if (output_path && !is_tensor_file(output_path)) {
        usage_error("expected an output that ends in .mtx, .tns or .npy, found '%s'", output_path);
    }

    trv_runtime *runtime = NULL;
    TRY(open_runtime(&runtime));
    text_list paths = {operands.items + 1, operands.count - 1};
    trv_tensor **tensors = keep(allocate(paths.count + 2, sizeof *tensors));
    trv_status status = compute(runtime, operands.items[0], paths, tensors);

    for (size_t i = 0; i < paths.count + 2; i++) {
        trv_tensor_release(tensors[i]);
    }
    trv_runtime_release(runtime);
    return status;
}

const command einsum_command = {
    .name = "einsum",
    .operands = "SPEC FILE ...",
    .summary = "Multiply and sum sparse and dense tensors",
    .example = "'ij,jk->ik' roads.mtx roads.mtx --semiring min.plus -o two-hops.mtx",
    .least_operands = 2,
    .most_operands = SIZE_MAX,
    .options = {einsum_options, runtime_options, output_options},
    .run = run,
};
