// The parts of ONNX's ModelProto that bear on what a model computes. Strings point into the file.
#ifndef TRV_IMPORT_ONNX_MODEL_H
#define TRV_IMPORT_ONNX_MODEL_H

#include "formats/onnx_tensor.h"

typedef TRV_ARRAY(trv_string) trv_onnx_names;

// A member of AttributeProto.AttributeType.
typedef enum trv_onnx_kind {
    TRV_ONNX_FLOAT = 1,
    TRV_ONNX_INT = 2,
    TRV_ONNX_STRING = 3,
    TRV_ONNX_TENSOR = 4,
    TRV_ONNX_GRAPH = 5,
    TRV_ONNX_FLOATS = 6,
    TRV_ONNX_INTS = 7,
    TRV_ONNX_STRINGS = 8,
    TRV_ONNX_SPARSE_TENSOR = 11,
} trv_onnx_kind;

// A sparse one has `indices` and `dense_dims`, and only its stored elements in `values`.
typedef struct trv_onnx_constant {
    trv_onnx_tensor values;
    trv_onnx_tensor *indices;
    trv_ints dense_dims;
} trv_onnx_constant;

// A single number or string is a list of one.
typedef struct trv_onnx_attribute {
    trv_string name;
    trv_string reference; // In a function: the attribute of the caller that this one stands for.
    int64_t kind;
    TRV_ARRAY(int64_t) integers;
    TRV_ARRAY(float) reals;
    trv_onnx_names texts;
    trv_onnx_constant *constant;
    struct trv_onnx_graph *graph;
} trv_onnx_attribute;

typedef TRV_ARRAY(trv_onnx_attribute) trv_onnx_attributes;

// An input or output that is left out has an empty name.
typedef struct trv_onnx_node {
    trv_string name;
    trv_string op;
    trv_string domain; // Empty for ONNX's own.
    trv_string overload;
    trv_onnx_names inputs;
    trv_onnx_names outputs;
    trv_onnx_attributes attributes;

    // Once it is resolved, one of these three.
    const struct trv_onnx_op *row;
    struct trv_onnx_function *function;
    struct trv_custom_op *custom;
} trv_onnx_node;

typedef struct trv_onnx_port {
    trv_string name;
    const char *container; // "sequence", "map" and so on, or NULL for a tensor.
    int64_t data_type;
    bool has_rank;
    bool has_too_many_axes;
    trv_ints dims; // TRV_DIM_UNKNOWN for any that is not a number, whatever it is called.
} trv_onnx_port;

typedef TRV_ARRAY(trv_onnx_port) trv_onnx_ports;

typedef struct trv_onnx_graph {
    TRV_ARRAY(trv_onnx_node) nodes;
    TRV_ARRAY(trv_onnx_constant) initializers;
    trv_onnx_ports inputs;
    trv_onnx_ports outputs;
} trv_onnx_graph;

typedef struct trv_onnx_function {
    trv_string name;
    trv_string domain;
    trv_string overload;
    trv_onnx_graph graph;
    trv_onnx_attributes defaults;
    int64_t opset; // Of ONNX's own domain, or 0 if none is named.
    bool is_resolved;
    size_t size; // Then, its nodes and their values once its calls are inlined.
} trv_onnx_function;

typedef struct trv_onnx_model {
    trv_onnx_function main;
    TRV_ARRAY(trv_onnx_function) functions;
} trv_onnx_model;

TRV_MUST_USE trv_status trv_onnx_parse(trv_string bytes, trv_arena *arena,
                                       trv_onnx_model *out_model);

#endif
