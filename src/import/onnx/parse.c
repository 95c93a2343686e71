// From bytes to a trv_onnx_model. The numbers are those of the fields in onnx.proto. Other fields
// are passed over, so that a file of a newer IR version loads.
#include "base/limits.h"
#include "import/onnx/model.h"

typedef struct parser {
    trv_protobuf_input input;
    const trv_allocator *arena;
    int depth;
} parser;

#define PUSH(self, list, item) \
    trv_protobuf_check(&(self)->input, TRV_ARRAY_PUSH((self)->arena, list, item))

#define COPY(self, pointer, item)                                                     \
    do {                                                                              \
        if (trv_protobuf_check(&(self)->input, TRV_NEW((self)->arena, pointer, 1))) { \
            *(pointer) = (item);                                                      \
        }                                                                             \
    } while (0)

static trv_onnx_graph parse_graph(parser *self, trv_protobuf_reader reader);

static trv_string read_domain(trv_protobuf_reader *reader) {
    trv_string domain = trv_protobuf_read_bytes(reader);
    return trv_string_is(domain, "ai.onnx") ? trv_string_of("") : domain;
}

static trv_onnx_constant parse_dense(trv_protobuf_reader reader) {
    return (trv_onnx_constant){trv_onnx_tensor_parse(reader)};
}

static trv_onnx_constant parse_sparse(parser *self, trv_protobuf_reader reader) {
    trv_onnx_constant sparse = {.values.name = {""}};
    bool has_too_many_axes = false;
    while (trv_protobuf_next(&reader)) {
        if (reader.field == 1) {
            sparse.values = trv_onnx_tensor_parse(trv_protobuf_read_message(&reader));
        } else if (reader.field == 2) {
            COPY(self, sparse.indices, trv_onnx_tensor_parse(trv_protobuf_read_message(&reader)));
        }

        uint64_t dim = 0;
        while (reader.field == 3 && trv_protobuf_read_number(&reader, TRV_WIRE_VARINT, &dim)) {
            has_too_many_axes = sparse.dense_dims.count == TRV_MAX_RANK;
            if (!has_too_many_axes) {
                trv_ints_push(&sparse.dense_dims, (int64_t)dim < 0 ? -1 : (int64_t)dim);
            }
        }
    }

    sparse.values.has_too_many_axes |= has_too_many_axes;
    if (!sparse.indices) {
        trv_protobuf_check(&self->input,
                           trv_fail(TRV_INVALID_DATA, "a sparse tensor has no indices"));
    }
    return sparse;
}

// Gives the kind of attribute that the field implies, or 0.
static int64_t parse_attribute_value(parser *self, trv_protobuf_reader *reader,
                                     trv_onnx_attribute *attribute) {
    uint64_t bits = 0;
    switch (reader->field) {
    case 2:
    case 7:
        while (trv_protobuf_read_number(reader, TRV_WIRE_32_BITS, &bits)) {
            float real = 0;
            memcpy(&real, &bits, sizeof real);
            PUSH(self, &attribute->reals, real);
        }
        return reader->field - 1;
    case 3:
    case 8:
        while (trv_protobuf_read_number(reader, TRV_WIRE_VARINT, &bits)) {
            PUSH(self, &attribute->integers, (int64_t)bits);
        }
        return reader->field - 1;
    case 4:
    case 9:
        PUSH(self, &attribute->texts, trv_protobuf_read_bytes(reader));
        return reader->field - 1;
    case 5:
        COPY(self, attribute->constant, parse_dense(trv_protobuf_read_message(reader)));
        return TRV_ONNX_TENSOR;
    case 6:
        COPY(self, attribute->graph, parse_graph(self, trv_protobuf_read_message(reader)));
        return TRV_ONNX_GRAPH;
    case 22:
        COPY(self, attribute->constant, parse_sparse(self, trv_protobuf_read_message(reader)));
        return TRV_ONNX_SPARSE_TENSOR;
    default:
        return 0;
    }
}

static trv_onnx_attribute parse_attribute(parser *self, trv_protobuf_reader reader) {
    trv_onnx_attribute attribute = {.name = {""}};
    while (trv_protobuf_next(&reader)) {
        if (reader.field == 1) {
            attribute.name = trv_protobuf_read_bytes(&reader);
        } else if (reader.field == 20) {
            attribute.kind = trv_protobuf_read_integer(&reader);
        } else if (reader.field == 21) {
            attribute.reference = trv_protobuf_read_bytes(&reader);
        } else {
            int64_t implied = parse_attribute_value(self, &reader, &attribute);
            attribute.kind = attribute.kind ? attribute.kind : implied;
        }
    }
    return attribute;
}

static trv_onnx_node parse_node(parser *self, trv_protobuf_reader reader) {
    trv_onnx_node node = {{""}, {""}, {""}, {""}};
    while (trv_protobuf_next(&reader)) {
        if (reader.field == 1) {
            PUSH(self, &node.inputs, trv_protobuf_read_bytes(&reader));
        } else if (reader.field == 2) {
            PUSH(self, &node.outputs, trv_protobuf_read_bytes(&reader));
        } else if (reader.field == 3) {
            node.name = trv_protobuf_read_bytes(&reader);
        } else if (reader.field == 4) {
            node.op = trv_protobuf_read_bytes(&reader);
        } else if (reader.field == 5) {
            PUSH(self, &node.attributes, parse_attribute(self, trv_protobuf_read_message(&reader)));
        } else if (reader.field == 7) {
            node.domain = read_domain(&reader);
        } else if (reader.field == 8) {
            node.overload = trv_protobuf_read_bytes(&reader);
        }
    }
    return node;
}

static void parse_shape(trv_protobuf_reader reader, trv_onnx_port *port) {
    port->has_rank = true;
    while (trv_protobuf_next(&reader)) {
        if (reader.field != 1) {
            continue;
        }

        int64_t size = -1;
        for (trv_protobuf_reader dim = trv_protobuf_read_message(&reader);
             trv_protobuf_next(&dim);) {
            size = dim.field == 1 ? trv_protobuf_read_integer(&dim) : size;
        }
        port->has_too_many_axes = port->dims.count == TRV_MAX_RANK;
        if (!port->has_too_many_axes) {
            trv_ints_push(&port->dims, size < 0 ? TRV_DIM_UNKNOWN : size);
        }
    }
}

static void parse_type(trv_protobuf_reader reader, trv_onnx_port *port) {
    static const char *const containers[] = {
        [4] = "sequence", [5] = "map", [7] = "opaque", [8] = "sparse tensor", [9] = "optional"};
    while (trv_protobuf_next(&reader)) {
        if (reader.field != 1) {
            bool is_container = reader.field < 10 && containers[reader.field];
            port->container = is_container ? containers[reader.field] : port->container;
            continue;
        }

        for (trv_protobuf_reader tensor = trv_protobuf_read_message(&reader);
             trv_protobuf_next(&tensor);) {
            if (tensor.field == 1) {
                port->data_type = trv_protobuf_read_integer(&tensor);
            } else if (tensor.field == 2) {
                parse_shape(trv_protobuf_read_message(&tensor), port);
            }
        }
    }
}

static trv_onnx_port parse_port(trv_protobuf_reader reader) {
    trv_onnx_port port = {{""}};
    while (trv_protobuf_next(&reader)) {
        if (reader.field == 1) {
            port.name = trv_protobuf_read_bytes(&reader);
        } else if (reader.field == 2) {
            parse_type(trv_protobuf_read_message(&reader), &port);
        }
    }
    return port;
}

static trv_onnx_graph parse_graph(parser *self, trv_protobuf_reader reader) {
    trv_onnx_graph graph = {0};
    if (++self->depth > TRV_LIMIT_ONNX_NESTING) {
        trv_protobuf_check(&self->input,
                           trv_fail(TRV_OUT_OF_RANGE, "graphs are nested more than %d deep",
                                    TRV_LIMIT_ONNX_NESTING));
    }

    while (trv_protobuf_next(&reader)) {
        if (reader.field == 1) {
            PUSH(self, &graph.nodes, parse_node(self, trv_protobuf_read_message(&reader)));
        } else if (reader.field == 5) {
            PUSH(self, &graph.initializers, parse_dense(trv_protobuf_read_message(&reader)));
        } else if (reader.field == 15) {
            PUSH(self, &graph.initializers, parse_sparse(self, trv_protobuf_read_message(&reader)));
        } else if (reader.field == 11) {
            PUSH(self, &graph.inputs, parse_port(trv_protobuf_read_message(&reader)));
        } else if (reader.field == 12) {
            PUSH(self, &graph.outputs, parse_port(trv_protobuf_read_message(&reader)));
        }
    }
    self->depth--;
    return graph;
}

static void parse_opset(trv_protobuf_reader reader, trv_onnx_function *function) {
    trv_string domain = {""};
    int64_t version = 0;
    while (trv_protobuf_next(&reader)) {
        domain = reader.field == 1 ? read_domain(&reader) : domain;
        version = reader.field == 2 ? trv_protobuf_read_integer(&reader) : version;
    }
    function->opset = domain.size == 0 ? version : function->opset;
}

static trv_onnx_function parse_function(parser *self, trv_protobuf_reader reader) {
    trv_onnx_function function = {{""}, {""}, {""}};
    while (trv_protobuf_next(&reader)) {
        if (reader.field == 1) {
            function.name = trv_protobuf_read_bytes(&reader);
        } else if (reader.field == 4 || reader.field == 5) {
            trv_onnx_ports *ports =
                reader.field == 4 ? &function.graph.inputs : &function.graph.outputs;
            PUSH(self, ports, (trv_onnx_port){trv_protobuf_read_bytes(&reader)});
        } else if (reader.field == 7) {
            PUSH(self, &function.graph.nodes, parse_node(self, trv_protobuf_read_message(&reader)));
        } else if (reader.field == 9) {
            parse_opset(trv_protobuf_read_message(&reader), &function);
        } else if (reader.field == 10) {
            function.domain = read_domain(&reader);
        } else if (reader.field == 11) {
            PUSH(self, &function.defaults,
                 parse_attribute(self, trv_protobuf_read_message(&reader)));
        } else if (reader.field == 13) {
            function.overload = trv_protobuf_read_bytes(&reader);
        }
    }
    return function;
}

trv_status trv_onnx_parse(trv_string bytes, trv_arena *arena, trv_onnx_model *out_model) {
    parser self = {{bytes}, &arena->allocator};
    bool has_graph = false;
    bool has_opsets = false;
    *out_model = (trv_onnx_model){0};

    for (trv_protobuf_reader reader = {&self.input, {bytes}}; trv_protobuf_next(&reader);) {
        if (reader.field == 7) {
            has_graph = true;
            out_model->main.graph = parse_graph(&self, trv_protobuf_read_message(&reader));
        } else if (reader.field == 8) {
            has_opsets = true;
            parse_opset(trv_protobuf_read_message(&reader), &out_model->main);
        } else if (reader.field == 25) {
            PUSH(&self, &out_model->functions,
                 parse_function(&self, trv_protobuf_read_message(&reader)));
        }
    }

    TRV_TRY(trv_annotate(self.input.error, "not a valid ONNX model"));
    TRV_REQUIRE(has_graph && has_opsets, TRV_INVALID_DATA,
                "not a valid ONNX model: it has no %s, and may be cut off",
                has_graph ? "opsets" : "graph");
    return TRV_OK;
}
