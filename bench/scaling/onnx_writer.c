#include "onnx_writer.h"

#include "base/number.h"
#include "formats/protobuf.h"

// The fields of onnx.proto.
enum {
    MODEL_IR_VERSION = 1,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    OPSET_VERSION = 2,

    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,

    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_OP = 4,
    NODE_ATTRIBUTE = 5,
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_INTEGER = 3,
    ATTRIBUTE_TYPE = 20,

    TENSOR_DIM = 1,
    TENSOR_TYPE = 2,
    TENSOR_NAME = 8,
    TENSOR_BYTES = 9,

    PORT_NAME = 1,
    PORT_TYPE = 2,
    TYPE_TENSOR = 1,
    TYPE_ELEMENT = 1,
    TYPE_SHAPE = 2,
    SHAPE_DIM = 1,
    DIM_VALUE = 1,
};

enum {
    ELEMENT_F32 = 1,
    ELEMENT_I64 = 7,
    ATTRIBUTE_IS_INTEGER = 2,
};

// A value is "vID", and its shape as an operand "sID".
static void write_name(trv_writer *out, uint32_t field, char kind, const trv_value *value) {
    char name[32];
    trv_format(name, sizeof name, "%c%zu", kind, value->id);
    trv_protobuf_write_text(out, field, name);
}

static void write_initializer(trv_writer *out, char kind, const trv_value *value, trv_type type,
                              const void *data) {
    size_t tensor = trv_protobuf_begin(out, GRAPH_INITIALIZER);
    for (int axis = 0; axis < type.rank; axis++) {
        trv_protobuf_write_integer(out, TENSOR_DIM, type.dims[axis]);
    }
    trv_protobuf_write_integer(out, TENSOR_TYPE, type.dtype == TRV_F32 ? ELEMENT_F32 : ELEMENT_I64);
    write_name(out, TENSOR_NAME, kind, value);
    trv_protobuf_write_bytes(out, TENSOR_BYTES, data, trv_type_bytes(&type));
    trv_protobuf_end(out, tensor);
}

static void write_port(trv_writer *out, uint32_t field, const trv_value *value) {
    size_t port = trv_protobuf_begin(out, field);
    write_name(out, PORT_NAME, 'v', value);
    size_t type = trv_protobuf_begin(out, PORT_TYPE);
    size_t tensor = trv_protobuf_begin(out, TYPE_TENSOR);
    trv_protobuf_write_integer(out, TYPE_ELEMENT, ELEMENT_F32);

    size_t shape = trv_protobuf_begin(out, TYPE_SHAPE);
    for (int axis = 0; axis < value->type.rank; axis++) {
        size_t dim = trv_protobuf_begin(out, SHAPE_DIM);
        trv_protobuf_write_integer(out, DIM_VALUE, value->type.dims[axis]);
        trv_protobuf_end(out, dim);
    }

    trv_protobuf_end(out, shape);
    trv_protobuf_end(out, tensor);
    trv_protobuf_end(out, type);
    trv_protobuf_end(out, port);
}

static void write_node(trv_writer *out, const trv_node *node) {
    static const char *const names[TRV_OP_COUNT] = {[TRV_OP_ADD] = "Add",
                                                    [TRV_OP_MUL] = "Mul",
                                                    [TRV_OP_TANH] = "Tanh",
                                                    [TRV_OP_CONCAT] = "Concat",
                                                    [TRV_OP_RESHAPE] = "Reshape"};
    size_t begun = trv_protobuf_begin(out, GRAPH_NODE);
    for (size_t i = 0; i < node->input_count; i++) {
        write_name(out, NODE_INPUT, 'v', node->inputs[i]);
    }
    if (node->op == TRV_OP_RESHAPE) {
        write_name(out, NODE_INPUT, 's', node->outputs);
    }
    write_name(out, NODE_OUTPUT, 'v', node->outputs);
    trv_protobuf_write_text(out, NODE_OP, names[node->op]);

    if (node->op == TRV_OP_CONCAT) {
        size_t attribute = trv_protobuf_begin(out, NODE_ATTRIBUTE);
        trv_protobuf_write_text(out, ATTRIBUTE_NAME, "axis");
        trv_protobuf_write_integer(out, ATTRIBUTE_INTEGER, 0);
        trv_protobuf_write_integer(out, ATTRIBUTE_TYPE, ATTRIBUTE_IS_INTEGER);
        trv_protobuf_end(out, attribute);
    }
    trv_protobuf_end(out, begun);
}

trv_string write_onnx(trial *run, const trv_function *function) {
    trv_writer out = {&run->arena.allocator};
    trv_protobuf_write_integer(&out, MODEL_IR_VERSION, 8);
    size_t opset = trv_protobuf_begin(&out, MODEL_OPSET);
    trv_protobuf_write_integer(&out, OPSET_VERSION, 17);
    trv_protobuf_end(&out, opset);

    size_t graph = trv_protobuf_begin(&out, MODEL_GRAPH);
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_value *value = function->nodes[i]->outputs;
        if (trv_match(value, TRV_OP_RESHAPE)) {
            write_initializer(&out, 's', value, TRV_TYPE(TRV_I64, value->type.rank),
                              value->type.dims);
        }
        if (trv_match_constant(value)) {
            write_initializer(&out, 'v', value, value->type,
                              trv_tensor_data(trv_match_constant(value)));
        } else {
            write_node(&out, value->node);
        }
    }

    for (size_t i = 0; i < function->input_count; i++) {
        write_port(&out, GRAPH_INPUT, function->inputs[i]);
    }
    for (size_t i = 0; i < function->output_count; i++) {
        write_port(&out, GRAPH_OUTPUT, function->outputs[i]);
    }
    trv_protobuf_end(&out, graph);
    require(trv_writer_status(&out));
    return trv_writer_string(&out);
}
