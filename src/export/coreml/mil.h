// Writes the operations of an ML Program, in Core ML's Model Intermediate Language (MIL.proto).
//
// Like a builder, a writer keeps its first error and goes on harmlessly, so its user checks once.
// Equal operations are written once, and a constant only when an operation reads it.
#ifndef TRV_EXPORT_COREML_MIL_H
#define TRV_EXPORT_COREML_MIL_H

#include "base/writer.h"
#include "export/coreml/weights.h"

#define TRV_MIL_MAX_RANK 5

// Every name that the writer makes up starts so.
#define TRV_MIL_PREFIX "var_"

typedef struct trv_mil {
    const trv_allocator *allocator; // An arena's.
    trv_status error;
    trv_writer operations; // The `operations` fields of a Block.
    trv_writer pending;    // The one being written, as far as it does not depend on its name.
    trv_map names;         // Of results, by those bytes.
    trv_coreml_weights weights;
} trv_mil;

// A variable, which has a name, or a constant, which has elements. TRV_DTYPE_NONE is a string.
typedef struct trv_mil_value {
    trv_type type;
    const char *name;
    const void *elements;
} trv_mil_value;

// Neighbours with one parameter form a tuple.
typedef struct trv_mil_argument {
    const char *parameter;
    trv_mil_value value;
} trv_mil_argument;

void trv_mil_init(trv_mil *mil, const trv_allocator *allocator);

// Hands over the writer's error.
TRV_MUST_USE trv_status trv_mil_finish(trv_mil *mil);

// `count` zeroed objects, or NULL with the error recorded.
void *trv_mil_allocate(trv_mil *mil, size_t count, size_t size);

// An operation with one result: TRV_MIL(mil, "add", type, {"x", a}, {"y", b}).
trv_mil_value trv_mil_emit(trv_mil *mil, const char *op, trv_type type,
                           const trv_mil_argument *arguments, size_t count);

#define TRV_MIL(mil, op, type, ...)                                      \
    trv_mil_emit(mil, op, type, (const trv_mil_argument[]){__VA_ARGS__}, \
                 sizeof((const trv_mil_argument[]){__VA_ARGS__}) / sizeof(trv_mil_argument))

// Gives the value a second name, as an output needs.
void trv_mil_name(trv_mil *mil, trv_mil_value value, const char *name);

// Constants: a scalar, a vector of i32 or bool, and a string, which is borrowed.
trv_mil_value trv_mil_scalar(trv_mil *mil, trv_dtype dtype, double value);
trv_mil_value trv_mil_vector(trv_mil *mil, trv_dtype dtype, const int64_t *values, int count);
trv_mil_value trv_mil_text(const char *text);

// A constant that counts from 0 along one axis of the type, and has size 1 along the others.
trv_mil_value trv_mil_count(trv_mil *mil, const trv_type *type, int64_t axis);

static inline trv_mil_value trv_mil_ints(trv_mil *mil, trv_ints list) {
    return trv_mil_vector(mil, TRV_I32, list.values, list.count);
}

// These write nothing if they change nothing, and the first two rearrange a constant at once.
trv_mil_value trv_mil_reshape(trv_mil *mil, trv_mil_value x, trv_ints dims);
trv_mil_value trv_mil_transpose(trv_mil *mil, trv_mil_value x, trv_ints order);
trv_mil_value trv_mil_cast(trv_mil *mil, trv_mil_value x, trv_dtype dtype);

// An op on "x" and "y", which broadcast, with a result of that dtype.
trv_mil_value trv_mil_binary(trv_mil *mil, const char *op, trv_dtype dtype, trv_mil_value x,
                             trv_mil_value y);

// Repeats `x` along its axes of size 1 until it has those dimensions.
trv_mil_value trv_mil_tile(trv_mil *mil, trv_mil_value x, trv_ints dims);

// The three broadcast. `if_true` has the result's rank.
trv_mil_value trv_mil_select(trv_mil *mil, trv_mil_value condition, trv_mil_value if_true,
                             trv_mil_value if_false);

// A reduction that keeps its axes, with size 1.
trv_mil_value trv_mil_reduce(trv_mil *mil, const char *op, trv_mil_value x, trv_ints axes);

// A NamedValueType, as a field of some message.
void trv_mil_write_named_type(trv_writer *writer, uint32_t field, const char *name,
                              const trv_type *type);

#endif
