// Operations, types and constants as the messages of MIL.proto.
#include "export/coreml/mil.h"

#include "base/number.h"
#include "formats/protobuf.h"

// Field numbers, as MESSAGE_FIELD.
enum {
    BLOCK_OPERATIONS = 3,
    OPERATION_TYPE = 1,
    OPERATION_INPUTS = 2,
    OPERATION_OUTPUTS = 3,
    OPERATION_ATTRIBUTES = 5,
    ARGUMENT_BINDINGS = 1,
    BINDING_NAME = 1,
    NAMED_TYPE_NAME = 1,
    NAMED_TYPE_TYPE = 2,
    TYPE_TENSOR = 1,
    TENSOR_TYPE_DATA_TYPE = 1,
    TENSOR_TYPE_RANK = 2,
    TENSOR_TYPE_DIMENSIONS = 3,
    DIMENSION_CONSTANT = 1,
    CONSTANT_DIMENSION_SIZE = 1,
    VALUE_TYPE = 2,
    VALUE_IMMEDIATE = 3,
    VALUE_BLOB = 5,
    IMMEDIATE_TENSOR = 1,
    BLOB_FILE_NAME = 1,
    BLOB_OFFSET = 2,
    REPEATED_VALUES = 1,
};

// Fewer floats than this stay in the program.
enum {
    FEWEST_IN_WEIGHT_FILE = 10
};

// A dtype's DataType, and the field of TensorValue that holds its elements.
static const struct {
    int data_type;
    uint32_t field;
} encodings[TRV_DTYPE_COUNT] = {
    [TRV_DTYPE_NONE] = {2, 4}, [TRV_BOOL] = {1, 3}, [TRV_I32] = {23, 2},
    [TRV_F16] = {10, 7},       [TRV_F32] = {11, 1},
};

void trv_mil_init(trv_mil *mil, const trv_allocator *allocator) {
    *mil = (trv_mil){allocator, TRV_OK, {allocator}, {allocator}, {allocator}, {{allocator}}};
}

// Consumes `status`. True if the writer has failed.
static bool check(trv_mil *mil, trv_status status) {
    if (mil->error) {
        trv_status_release(status);
    } else {
        mil->error = status;
    }
    return mil->error != TRV_OK;
}

trv_status trv_mil_finish(trv_mil *mil) {
    check(mil, trv_writer_status(&mil->operations));
    trv_status status = mil->error;
    mil->error = TRV_OK;
    return status;
}

void *trv_mil_allocate(trv_mil *mil, size_t count, size_t size) {
    void *memory = trv_allocate(mil->allocator, count, size);
    return check(mil, TRV_ALLOCATED(memory)) ? NULL : memory;
}

static void write_type(trv_writer *writer, uint32_t field, const trv_type *type) {
    size_t value_type = trv_protobuf_begin(writer, field);
    size_t tensor_type = trv_protobuf_begin(writer, TYPE_TENSOR);
    trv_protobuf_write_integer(writer, TENSOR_TYPE_DATA_TYPE, encodings[type->dtype].data_type);
    trv_protobuf_write_integer(writer, TENSOR_TYPE_RANK, type->rank);

    for (int axis = 0; axis < type->rank; axis++) {
        size_t dimension = trv_protobuf_begin(writer, TENSOR_TYPE_DIMENSIONS);
        size_t constant = trv_protobuf_begin(writer, DIMENSION_CONSTANT);
        trv_protobuf_write_integer(writer, CONSTANT_DIMENSION_SIZE, type->dims[axis]);
        trv_protobuf_end(writer, constant);
        trv_protobuf_end(writer, dimension);
    }
    trv_protobuf_end(writer, tensor_type);
    trv_protobuf_end(writer, value_type);
}

void trv_mil_write_named_type(trv_writer *writer, uint32_t field, const char *name,
                              const trv_type *type) {
    size_t named = trv_protobuf_begin(writer, field);
    trv_protobuf_write_text(writer, NAMED_TYPE_NAME, name);
    write_type(writer, NAMED_TYPE_TYPE, type);
    trv_protobuf_end(writer, named);
}

// A packed list of floats or of bools is the elements as they lie in memory.
static void write_elements(trv_writer *writer, const trv_mil_value *constant) {
    if (constant->type.dtype == TRV_DTYPE_NONE) {
        trv_write_text(writer, constant->elements);
    } else if (constant->type.dtype == TRV_I32) {
        for (size_t i = 0; i < trv_type_elements(&constant->type); i++) {
            trv_protobuf_write_varint(
                writer, (uint64_t)trv_element_get_i64(TRV_I32, constant->elements, i));
        }
    } else {
        trv_write(writer, constant->elements, trv_type_bytes(&constant->type));
    }
}

static void write_immediate(trv_writer *writer, const trv_mil_value *constant) {
    size_t immediate = trv_protobuf_begin(writer, VALUE_IMMEDIATE);
    size_t tensor = trv_protobuf_begin(writer, IMMEDIATE_TENSOR);
    size_t repeated = trv_protobuf_begin(writer, encodings[constant->type.dtype].field);
    size_t values = trv_protobuf_begin(writer, REPEATED_VALUES);
    write_elements(writer, constant);
    trv_protobuf_end(writer, values);
    trv_protobuf_end(writer, repeated);
    trv_protobuf_end(writer, tensor);
    trv_protobuf_end(writer, immediate);
}

static void write_blob(trv_mil *mil, trv_writer *writer, const trv_mil_value *constant) {
    trv_string bytes = {constant->elements, trv_type_bytes(&constant->type)};
    uint64_t offset = 0;
    check(mil, trv_coreml_weights_add(&mil->weights, constant->type.dtype, bytes, &offset));

    size_t blob = trv_protobuf_begin(writer, VALUE_BLOB);
    trv_protobuf_write_text(writer, BLOB_FILE_NAME, "@model_path/weights/weight.bin");
    trv_protobuf_write_integer(writer, BLOB_OFFSET, (int64_t)offset);
    trv_protobuf_end(writer, blob);
}

static void write_attribute(trv_mil *mil, trv_writer *writer, const char *key,
                            trv_mil_value constant) {
    trv_protobuf_entry entry = trv_protobuf_begin_entry(writer, OPERATION_ATTRIBUTES, key);
    write_type(writer, VALUE_TYPE, &constant.type);
    if (trv_dtype_is(constant.type.dtype, TRV_KIND_FLOAT) &&
        trv_type_elements(&constant.type) >= FEWEST_IN_WEIGHT_FILE) {
        write_blob(mil, writer, &constant);
    } else {
        write_immediate(writer, &constant);
    }
    trv_protobuf_end_entry(writer, entry);
}

static void begin_operation(trv_mil *mil, const char *op) {
    trv_writer_truncate(&mil->pending, 0);
    trv_protobuf_write_text(&mil->pending, OPERATION_TYPE, op);
}

static void write_operation(trv_mil *mil, const char *name, const trv_type *type) {
    size_t operation = trv_protobuf_begin(&mil->operations, BLOCK_OPERATIONS);
    trv_write_string(&mil->operations, trv_writer_string(&mil->pending));
    trv_mil_write_named_type(&mil->operations, OPERATION_OUTPUTS, name, type);
    write_attribute(mil, &mil->operations, "name", trv_mil_text(name));
    trv_protobuf_end(&mil->operations, operation);
}

// Gives the name of the pending operation's result: a new one, or that of an equal operation.
static const char *end_operation(trv_mil *mil, const trv_type *type) {
    if (check(mil, trv_writer_status(&mil->pending))) {
        return "";
    }
    trv_string key = trv_writer_string(&mil->pending);
    uintptr_t found = 0;
    if (trv_map_get(&mil->names, key, &found)) {
        return (const char *)found;
    }

    trv_number_text *name = trv_mil_allocate(mil, 1, sizeof *name);
    key.data = trv_string_copy(mil->allocator, key);
    if (check(mil, TRV_ALLOCATED(key.data))) {
        return "";
    }
    trv_format(name->text, sizeof name->text, TRV_MIL_PREFIX "%zu", mil->names.count);
    check(mil, trv_map_put(&mil->names, key, (uintptr_t)name->text));
    write_operation(mil, name->text, type);
    return name->text;
}

static const char *name_of(trv_mil *mil, const trv_mil_value *value) {
    if (value->name || mil->error) {
        return value->name ? value->name : "";
    }
    begin_operation(mil, "const");
    write_attribute(mil, &mil->pending, "val", *value);
    return end_operation(mil, &value->type);
}

static void begin_call(trv_mil *mil, const char *op, const trv_mil_argument *arguments,
                       size_t count) {
    const char **names = trv_mil_allocate(mil, count, sizeof *names);
    if (!names) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        names[i] = name_of(mil, &arguments[i].value);
    }

    begin_operation(mil, op);
    for (size_t i = 0; i < count;) {
        const char *parameter = arguments[i].parameter;
        trv_protobuf_entry entry =
            trv_protobuf_begin_entry(&mil->pending, OPERATION_INPUTS, parameter);
        for (; i < count && strcmp(arguments[i].parameter, parameter) == 0; i++) {
            size_t binding = trv_protobuf_begin(&mil->pending, ARGUMENT_BINDINGS);
            trv_protobuf_write_text(&mil->pending, BINDING_NAME, names[i]);
            trv_protobuf_end(&mil->pending, binding);
        }
        trv_protobuf_end_entry(&mil->pending, entry);
    }
}

trv_mil_value trv_mil_emit(trv_mil *mil, const char *op, trv_type type,
                           const trv_mil_argument *arguments, size_t count) {
    begin_call(mil, op, arguments, count);
    return (trv_mil_value){type, end_operation(mil, &type)};
}

void trv_mil_name(trv_mil *mil, trv_mil_value value, const char *name) {
    begin_call(mil, "identity", &(trv_mil_argument){"x", value}, 1);
    if (!check(mil, trv_writer_status(&mil->pending))) {
        write_operation(mil, name, &value.type);
    }
}
