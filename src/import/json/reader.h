// Reads module JSON, which docs/module-json.md describes. module.c builds the graph, and fields.c
// reads what is in a node.
#ifndef TRV_IMPORT_JSON_READER_H
#define TRV_IMPORT_JSON_READER_H

#include "formats/safetensors.h"
#include "import/import.h"

#define TRV_EXPECT_DATA(condition, ...) TRV_REQUIRE(condition, TRV_INVALID_DATA, __VA_ARGS__)

typedef struct trv_json_reader {
    trv_import *import;
    trv_archive weights;
    trv_map weight_tensors; // By name, so that a shared weight stays one tensor.
    trv_map symbols;        // Of the function being read, by name.
} trv_json_reader;

// A symbol that the reader has not met becomes TRV_DIM_UNKNOWN.
TRV_MUST_USE trv_status trv_json_read_type(const trv_json_reader *reader, const trv_json *object,
                                           trv_type *out_type);

// An optional member as a C string in the import's arena: "" if it is absent.
TRV_MUST_USE trv_status trv_json_read_text(const trv_json_reader *reader, const trv_json *object,
                                           const char *key, const char **out_text);

TRV_MUST_USE trv_status trv_json_read_attributes(trv_json_reader *reader, const trv_json *object,
                                                 const trv_schema *schema,
                                                 trv_attribute_storage *out_attributes);

#endif
