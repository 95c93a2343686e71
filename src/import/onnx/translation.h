// Turning ONNX nodes into Trivet's. Each op is a row of a table.
//
// A translation reads its attributes and calls op functions without checks in between: every error
// goes to the builder. One row serves all opsets of its op.
#ifndef TRV_IMPORT_ONNX_TRANSLATION_H
#define TRV_IMPORT_ONNX_TRANSLATION_H

#include <trivet/trivet.h>

#include "base/arithmetic.h"
#include "import/import.h"
#include "import/onnx/model.h"
#include "import/onnx/terms.h"
#include "ir/shape.h"

// What a name stands for: a tensor, a sequence of them, or neither, as an empty optional does.
typedef struct trv_onnx_value {
    trv_value *tensor;
    bool is_sequence;
    trv_value **items;
    size_t count;
} trv_onnx_value;

typedef struct trv_onnx_translator {
    trv_import *import;
    trv_onnx_source source;
    trv_term_table terms;
    trv_map constants; // The tensors that are loaded, by the address of their trv_onnx_constant.
    int depth;
    int64_t draws; // The random ops so far.
} trv_onnx_translator;

// A site's lists have at least this many places, so that what a node leaves out reads as NULL.
#define TRV_ONNX_PLACES 16

// One node being translated.
struct trv_onnx_site {
    trv_onnx_translator *translator;
    struct trv_onnx_scope *scope;
    trv_builder *builder;
    int64_t opset;

    const trv_onnx_node *node;
    trv_value **inputs;
    size_t input_count;
    trv_value **outputs;
    size_t output_count;

    // The same, for the ops that deal in more than tensors. An output that is set comes first.
    trv_onnx_value *operands;
    trv_onnx_value *results;
};

// Gives the first output, and writes any others to the site.
typedef trv_value *trv_onnx_translation(trv_onnx_site *site);

typedef enum trv_onnx_trait {
    TRV_ONNX_WIDENS = 1,        // It sees f16 and bf16 as f32, and its results are rounded once.
    TRV_ONNX_TAKES_ANY = 2,     // Sequences and optionals.
    TRV_ONNX_TAKES_PACKED = 4,  // Initializers of 4 and 2 bits, as i8 or u8.
    TRV_ONNX_TAKES_WEIGHTS = 8, // Initializers as a bitcast of their bytes.
} trv_onnx_trait;

#define TRV_ONNX_MANY UINT8_MAX

typedef struct trv_onnx_op {
    const char *name; // After its domain and a dot, unless that is ONNX's own.
    uint8_t first_opset;
    uint8_t fewest_inputs;
    uint8_t most_inputs;
    const char *attributes; // Separated by spaces. Any other is refused, rather than passed over.
    trv_onnx_translation *translate;
    uint8_t traits;
    uint8_t variant; // For a translation that serves several rows.
} trv_onnx_op;

// The list ends with NULL, and each table with a row that has no name.
extern const trv_onnx_op *const trv_onnx_tables[];

// The row of that name, or NULL.
const trv_onnx_op *trv_onnx_row_of(const char *name);

// Finds what each node that the model can reach names, and lists all that Trivet lacks.
TRV_MUST_USE trv_status trv_onnx_resolve(trv_import *import, trv_onnx_model *model);

// ---- Errors ----

// Gives `holds`, or false after any error. Otherwise the message is a fault of the model.
TRV_FORMAT(3, 4) bool trv_onnx_expect(trv_onnx_site *site, bool holds, const char *format, ...);
bool trv_onnx_expect_rank(trv_onnx_site *site, const trv_value *value, int least, int most);

// For what is valid but beyond Trivet, as in "a rank that depends on data". Gives NULL.
TRV_FORMAT(2, 3) trv_value *trv_onnx_refuse(trv_onnx_site *site, const char *format, ...);

// ---- Attributes ----

// NULL if the node does not give it. With a `kind` of 0, any will do.
const trv_onnx_attribute *trv_onnx_attribute_of(trv_onnx_site *site, trv_string name,
                                                trv_onnx_kind kind);
const trv_onnx_attribute *trv_onnx_find(trv_onnx_site *site, const char *name, trv_onnx_kind kind);
bool trv_onnx_has(trv_onnx_site *site, const char *name);

int64_t trv_onnx_integer(trv_onnx_site *site, const char *name, int64_t fallback);
double trv_onnx_real(trv_onnx_site *site, const char *name, double fallback);
trv_string trv_onnx_text(trv_onnx_site *site, const char *name);
trv_dtype trv_onnx_dtype(trv_onnx_site *site, const char *name, trv_dtype fallback);

// A count that must be given, and lie between 1 and INT32_MAX. After an error it is 1.
int64_t trv_onnx_count(trv_onnx_site *site, const char *name);

// `count` numbers between `least` and INT32_MAX, which are `least` unless they are given.
trv_ints trv_onnx_sizes(trv_onnx_site *site, const char *name, int count, int64_t least);

// The place of a string among `choices`, which "|" separates. The first is the default.
int trv_onnx_choice(trv_onnx_site *site, const char *name, const char *choices);

// An axis, counted from the start. After an error it is 0.
int trv_onnx_place(trv_onnx_site *site, int64_t axis, int rank);
int trv_onnx_axis(trv_onnx_site *site, int64_t fallback, int rank);

// ---- Operands that are sizes ----

typedef struct trv_term_list {
    int count;
    trv_term items[TRV_MOST_TERMS];
} trv_term_list;

// The elements of a small tensor, as i64. NULL has none.
trv_term_list trv_onnx_terms(trv_onnx_site *site, trv_value *tensor);

// An attribute or, as in later opsets, the input that took its place.
trv_term_list trv_onnx_list(trv_onnx_site *site, const char *name, size_t input);

// The one element of a tensor, as i64.
trv_term trv_onnx_term(trv_onnx_site *site, trv_value *tensor, int64_t fallback);

trv_ints trv_onnx_dims(trv_onnx_site *site, const trv_term_list *sizes);

// Axes, counted from the start. Those that are numbers are checked.
void trv_onnx_settle_axes(trv_onnx_site *site, trv_term_list *axes, int rank);

// values[i] where axes[i] is `axis`, and otherwise the fallback. With NULL for `values`, whether
// there is such an i.
trv_term trv_onnx_for_axis(trv_onnx_site *site, const trv_term_list *axes, const trv_term *values,
                           int axis, trv_term fallback);

// The product of the dimensions from `start` up to `end`, as a dimension.
int64_t trv_onnx_span(trv_onnx_site *site, const trv_value *x, int start, int end);

// ---- Tensors ----

static inline int trv_rank_of(const trv_value *x) {
    return trv_value_type(x)->rank;
}

static inline trv_dtype trv_dtype_of(const trv_value *x) {
    return trv_value_type(x)->dtype;
}

static inline trv_ints trv_dims_of(const trv_value *x) {
    return trv_type_dims(trv_value_type(x));
}

// The axis may count from the end. One that is not there has the size 1.
int64_t trv_dim_of(const trv_value *x, int axis);

trv_value *trv_onnx_load(trv_onnx_site *site, const trv_onnx_constant *constant);
trv_value *trv_onnx_vector(trv_onnx_site *site, const trv_term_list *terms);

// A term as a scalar of that type.
trv_value *trv_onnx_scalar(trv_onnx_site *site, trv_term term, trv_dtype dtype);

trv_value *trv_onnx_times(trv_builder *builder, trv_value *x, double factor);
trv_value *trv_onnx_plus(trv_builder *builder, trv_value *x, double term);

// A vector, reshaped so that it is broadcast along `axis` of a tensor of that rank.
trv_value *trv_onnx_along(trv_builder *builder, trv_value *vector, int axis, int rank);

// The vector 0, 1, ... up to `count`, laid along an axis in the same way.
trv_value *trv_onnx_places(trv_builder *builder, trv_dtype dtype, int64_t count, int axis,
                           int rank);

// ---- What translations share ----

// shapes.c
trv_value *trv_onnx_move_axis(trv_builder *builder, trv_value *x, int from, int to);
trv_value *trv_onnx_squeeze(trv_onnx_site *site, trv_value *x, const trv_term_list *axes);

// Each slice along the axis `count` times in a row.
trv_value *trv_onnx_repeat(trv_onnx_site *site, trv_value *x, int axis, int64_t count);

// `x` as [before, along, after], for an axis that may be known only in a run. The first `rank` axes
// are merged, and any others stay.
trv_value *trv_onnx_around(trv_onnx_site *site, trv_value *x, trv_term axis, int rank);

// slices.c: with a term for each axis on each side. A negative padding cuts.
trv_value *trv_onnx_pad(trv_onnx_site *site, trv_value *x, trv_value *fill, const trv_term *low,
                        const trv_term *high);

trv_value *trv_onnx_cut(trv_onnx_site *site, trv_value *x, int axis, trv_term start, trv_term size);

// Element `index` of an axis, without that axis.
trv_value *trv_onnx_pick(trv_builder *builder, trv_value *x, int axis, int64_t index);

// indexing.c: NumPy's take, with indices that may count from the end.
trv_value *trv_onnx_take(trv_onnx_site *site, trv_value *x, trv_value *indices, int axis);

// products.c
trv_value *trv_onnx_matmul(trv_onnx_site *site, trv_value *a, trv_value *b);

// windows.c: a convolution by the site's attributes.
trv_value *trv_onnx_convolve(trv_onnx_site *site, trv_value *x, trv_value *kernel);

// ---- Subgraphs ----

// The graph of that attribute, or NULL with the error recorded.
const trv_onnx_graph *trv_onnx_subgraph(trv_onnx_site *site, const char *name);

// Translates a subgraph into the site's builder, and gives a value for each of its outputs, or NULL
// after an error.
trv_onnx_value *trv_onnx_inline(trv_onnx_site *site, const trv_onnx_graph *graph,
                                const trv_onnx_value *arguments, size_t count);

// The site, with a new region for its builder.
trv_onnx_site trv_onnx_enter(const trv_onnx_site *site);

#endif
