// Turning parsed ops into nodes. Each op, and each known custom call, is a row of a table.
//
// A translation reads its attributes and calls op functions without checks in between: every error
// goes to the builder. The driver then compares its results with the types in the text.
#ifndef TRV_IMPORT_STABLEHLO_TRANSLATION_H
#define TRV_IMPORT_STABLEHLO_TRANSLATION_H

#include <trivet/trivet.h>

#include "import/stablehlo/syntax.h"

// One op being translated. Tuples are flattened, so these count tensors.
typedef struct trv_site {
    trv_import *import;
    struct trv_translator *translator;
    const trv_mlir_module *module;
    struct trv_leaves *values; // Those of the function around the op, by number.

    const trv_mlir_op *op;
    const struct trv_translation *row;
    trv_builder *builder;
    trv_value **inputs;
    size_t input_count;
    trv_value **outputs;
    const trv_type *output_types;
    size_t output_count;
} trv_site;

// In place of an exact count.
#define TRV_AT_LEAST(count) (-1 - (count))

typedef struct trv_translation {
    const char *name;
    int inputs;
    int outputs;
    int regions;
    void (*translate)(trv_site *site);

    // What a translation that serves several rows applies.
    trv_op op;
    trv_value *(*function)(trv_builder *builder, trv_value *const *inputs);
} trv_translation;

// Each ends with a row that has no name.
extern const trv_translation trv_elementwise_translations[];
extern const trv_translation trv_special_translations[];
extern const trv_translation trv_movement_translations[];
extern const trv_translation trv_linear_translations[];
extern const trv_translation trv_region_translations[];
extern const trv_translation trv_control_translations[];
extern const trv_translation trv_random_translations[];
extern const trv_translation trv_check_translations[];
extern const trv_translation trv_collective_translations[];

void trv_translate_manual_computation(trv_site *site);

// For a custom call that names an op of the caller's.
extern const trv_translation trv_custom_call_translation;

// The inverse of the error function, for f32 and f64.
trv_value *trv_erf_inverse(trv_builder *builder, trv_value *x);

// Attributes. `names` is as for trv_mlir_find. A missing list is empty.

int64_t trv_site_integer(trv_site *site, const char *names, int64_t fallback);
double trv_site_real(trv_site *site, const char *names, double fallback);
trv_ints trv_site_ints(trv_site *site, const char *names);
trv_ints trv_site_ints_of(trv_site *site, const trv_mlir_attribute *attribute);

// An axis that must be given, and lie below `rank`.
int trv_site_axis(trv_site *site, const char *names, int rank);

// The place of an enumerator among `choices`, which "|" separates. It must be given.
int trv_site_choice(trv_site *site, const char *names, const char *choices);

// A list of pairs, or a constant of N x 2.
void trv_site_padding(trv_site *site, const char *names, trv_ints *out_low, trv_ints *out_high);

// The value of a dense attribute.
trv_value *trv_site_constant(trv_site *site, const char *names);

// Shapes that are operands.

// Element `index` of a small tensor of integers, in row-major order, as a scalar.
trv_value *trv_element_at(trv_builder *builder, trv_value *tensor, int64_t index);

// A scalar as a number, negative or not, if it is a constant, and else as a symbol.
int64_t trv_dim_of_scalar(trv_builder *builder, trv_value *scalar);

// The same for every `step`-th element from `first` on.
trv_ints trv_dims_of_tensor(trv_builder *builder, trv_value *tensor, int first, int step);

// The dimensions of an output: as declared where those are numbers, and else as in `shape`.
trv_ints trv_site_dims(trv_site *site, size_t output, trv_value *shape);

// Bodies: an op's regions, and the functions that it names.

typedef struct trv_body {
    const trv_mlir_block *block; // NULL after an error.
    const trv_mlir_op *function; // NULL for a region.
} trv_body;

trv_body trv_site_body(trv_site *site, size_t region);
trv_body trv_site_callee(trv_site *site, const char *names);

// Translates a body into `builder`, with these arguments.
void trv_site_inline(trv_site *site, trv_body body, trv_builder *builder, trv_value *const *inputs,
                     size_t input_count, trv_value **out_outputs, size_t output_count);

// A region of the site's builder that holds the body. Its arguments have the types of `like` or,
// if that is NULL, those in the text.
trv_builder *trv_site_region(trv_site *site, trv_body body, trv_value *const *like, size_t count);

// Whether the op has a result for each operand, and the builder has not failed.
bool trv_site_keeps_count(trv_site *site);

// The row for that name, or NULL.
const trv_translation *trv_site_find_translation(const trv_site *site, trv_string name);

// Translates the site by a row, once its counts are checked.
void trv_site_apply(trv_site *site, const trv_translation *translation);

#endif
