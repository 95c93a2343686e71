// Sparse tensors: making, writing, reading and converting them. docs/sparse.md has the formats.
//
// A sparse tensor is a trv_tensor whose storage is TRV_SPARSE. Its elements are f32, f64, i32, i64
// or bool, and a `value` below points to one of them. An `index` has one number for each axis.
//
// A tensor is frozen or thawed. A frozen one can be read, from any number of threads, and is what
// every function gives but trv_sparse_create. A thawed one can only be written and frozen.
#ifndef TRIVET_SPARSE_H
#define TRIVET_SPARSE_H

#include <trivet/tensor.h>

TRV_BEGIN_DECLARATIONS

#define TRV_FORMAT_CSR "Dense(SparseList(Element))"
#define TRV_FORMAT_DENSE "dense" // No tree of levels, but an ordinary dense tensor.

// How a result is stored.
typedef struct trv_sparse_options {
    size_t size;

    // As in "Dense(Shard(SparseList(Element(0))))". NULL lets the function choose. An Element
    // without a fill value gets the result's own.
    const char *format;

    // The type of the elements, where the function takes no trv_type. TRV_DTYPE_NONE follows the
    // operands.
    trv_dtype dtype;

    // TRV_I32 or TRV_I64. TRV_DTYPE_NONE means 32 bits wherever they suffice.
    trv_dtype index_dtype;

    // The tasks of a Shard level. 0 means the runtime's thread count, or a kernel's own tasks.
    size_t task_count;
} trv_sparse_options;

TRV_API void trv_sparse_options_init_sized(trv_sparse_options *options, size_t size);
#define trv_sparse_options_init(options) \
    trv_sparse_options_init_sized(options, sizeof(trv_sparse_options))

// Writing

// An empty tensor, thawed.
TRV_API TRV_MUST_USE trv_status trv_sparse_create(trv_runtime *runtime, trv_type type,
                                                  const trv_sparse_options *options,
                                                  trv_tensor **out_tensor);

// Sets an element. Writing the fill value where nothing is stored stores nothing.
//
// Different tasks of a Shard may write at once. The first to write below one of its positions owns
// that position for good, and a write there by another task fails. Without a Shard, `task` is 0.
TRV_API TRV_MUST_USE trv_status trv_sparse_write(trv_tensor *tensor, size_t task,
                                                 const int64_t *index, const void *value);

TRV_API TRV_MUST_USE trv_status trv_sparse_freeze(trv_tensor *tensor);

// Allows writes again. Borrowed arrays are copied first.
TRV_API TRV_MUST_USE trv_status trv_sparse_thaw(trv_tensor *tensor);

// Drops every entry and every claim, and leaves the tensor thawed.
TRV_API TRV_MUST_USE trv_status trv_sparse_clear(trv_tensor *tensor);

// Copies `count` entries, in any order, adding those that share an index. `indices` holds one index
// after another. With NULL for `values`, each entry is 1.
TRV_API TRV_MUST_USE trv_status trv_sparse_from_entries(trv_runtime *runtime, trv_type type,
                                                        const int64_t *indices, const void *values,
                                                        size_t count,
                                                        const trv_sparse_options *options,
                                                        trv_tensor **out_tensor);

// Sharing arrays

typedef enum trv_sparse_scheme {
    TRV_SPARSE_CSR = 0,
    TRV_SPARSE_CSC = 1,
    TRV_SPARSE_COO = 2,
} trv_sparse_scheme;

// Entries are in ascending order, by column first for CSC, and no index is there twice.
typedef struct trv_sparse_arrays {
    trv_sparse_scheme scheme;
    trv_dtype index_dtype; // TRV_I32 or TRV_I64.
    size_t count;

    // Where each row (CSR) or column (CSC) starts, and then `count`. Not used for COO.
    const void *starts;

    // For each axis, the entries' places along it. CSR uses only [1], and CSC only [0].
    const void *indices[TRV_MAX_RANK];

    const void *values; // NULL for a pattern.
} trv_sparse_arrays;

// Checks the arrays, and uses them without a copy. The fill value is 0. `release` is as for
// trv_tensor_borrow.
TRV_API TRV_MUST_USE trv_status trv_sparse_borrow(trv_runtime *runtime, trv_type type,
                                                  const trv_sparse_arrays *arrays,
                                                  void (*release)(void *owner), void *owner,
                                                  trv_tensor **out_tensor);

// The arrays of a tensor in one of the three schemes, valid until it is thawed or released.
TRV_API TRV_MUST_USE trv_status trv_sparse_get_arrays(const trv_tensor *tensor,
                                                      trv_sparse_arrays *out_arrays);

// Reading

TRV_API TRV_MUST_USE trv_status trv_sparse_read(const trv_tensor *tensor, const int64_t *index,
                                                void *out_value);
TRV_API TRV_MUST_USE trv_status trv_sparse_fill_value(const trv_tensor *tensor, void *out_value);

// Calls `visitor` for each stored entry, in the order of storage, until it gives an error.
typedef trv_status trv_sparse_visitor(void *user, const int64_t *index, const void *value);

TRV_API TRV_MUST_USE trv_status trv_sparse_visit(const trv_tensor *tensor,
                                                 trv_sparse_visitor *visitor, void *user);

// These give 0 and "" for a dense tensor. The count is also 0 for a thawed one.
TRV_API size_t trv_sparse_stored_count(const trv_tensor *tensor);
TRV_API trv_type_text trv_sparse_format(const trv_tensor *tensor);

// Draws the tree, with up to `limit` children of each node, as a tensor of u8 without a final NUL.
TRV_API TRV_MUST_USE trv_status trv_sparse_print(const trv_tensor *tensor, size_t limit,
                                                 trv_tensor **out_text);

// Converting. Each of these gives a new tensor that shares nothing with the old.

// To another format, element type, index type or task count; from dense and to dense too. With no
// format in the options, a sparse tensor keeps its own.
TRV_API TRV_MUST_USE trv_status trv_sparse_convert(const trv_tensor *tensor,
                                                   const trv_sparse_options *options,
                                                   trv_tensor **out_tensor);

// The same levels without the Shard.
TRV_API TRV_MUST_USE trv_status trv_sparse_compact(const trv_tensor *tensor,
                                                   trv_tensor **out_tensor);

// Axis k of the result is axis `axes[k]` of the tensor.
TRV_API TRV_MUST_USE trv_status trv_sparse_transpose(const trv_tensor *tensor, trv_ints axes,
                                                     trv_tensor **out_tensor);

// Drops the entries that lie outside the new dimensions.
TRV_API TRV_MUST_USE trv_status trv_sparse_resize(const trv_tensor *tensor, trv_ints dims,
                                                  trv_tensor **out_tensor);

// A bool tensor that is true where an entry is stored.
TRV_API TRV_MUST_USE trv_status trv_sparse_pattern(const trv_tensor *tensor,
                                                   trv_tensor **out_tensor);

// The same entries, with another value everywhere else.
TRV_API TRV_MUST_USE trv_status trv_sparse_with_fill(const trv_tensor *tensor, const void *value,
                                                     trv_tensor **out_tensor);

// Files: Matrix Market (.mtx) and FROSTT (.tns)

// A Matrix Market array gives a dense tensor unless the options name a format.
TRV_API TRV_MUST_USE trv_status trv_sparse_load(trv_runtime *runtime, const char *path,
                                                const trv_sparse_options *options,
                                                trv_tensor **out_tensor);

// As FROSTT if the name ends in .tns, and else as Matrix Market. A fill value other than 0 goes
// into a comment, which other programs do not read.
TRV_API TRV_MUST_USE trv_status trv_sparse_save(const trv_tensor *tensor, const char *path);

TRV_END_DECLARATIONS

#endif
