// The names of a model's features.
#include "base/arithmetic.h"
#include "base/cursor.h"
#include "export/coreml/mil.h"
#include "export/coreml/package.h"

static const char *const keywords[] = {
    "any",    "bf16",   "bool",  "dict",  "false",  "fp16",   "fp32",   "fp64",
    "func",   "int16",  "int32", "int64", "int8",   "list",   "state",  "program",
    "string", "tensor", "true",  "tuple", "uint16", "uint32", "uint64", "uint8",
};

// Keeps letters and digits, with one underscore for whatever lies between them.
static void write_words(trv_writer *name, const char *text) {
    bool has_gap = true;
    for (; *text; text++) {
        bool is_kept = trv_is_letter(*text) || trv_is_digit(*text);
        if (is_kept && has_gap && name->bytes.count > 0) {
            trv_write_byte(name, '_');
        }
        if (is_kept) {
            trv_write_byte(name, *text);
        }
        has_gap = !is_kept;
    }
}

static bool is_free(const trv_map *taken, trv_string name) {
    uintptr_t unused = 0;
    return name.size > 0 && trv_is_letter(name.data[0]) &&
           !trv_string_starts_with(name, TRV_MIL_PREFIX) && !trv_map_get(taken, name, &unused);
}

// A name that will not do gets the port's place before it, as in "input2" or "output0_state".
static trv_status name_feature(trv_map *taken, const trv_port *port, const char *side, size_t index,
                               const char **out_name) {
    trv_writer name = {taken->allocator};
    write_words(&name, port->name);
    if (!is_free(taken, trv_writer_string(&name))) {
        trv_writer_truncate(&name, 0);
        trv_write_format(&name, "%s%zu", side, index);
        write_words(&name, port->name);
    }
    while (!name.failed && !is_free(taken, trv_writer_string(&name))) {
        trv_write_byte(&name, '_');
    }

    TRV_TRY(trv_writer_status(&name));
    *out_name = name.bytes.items;
    return trv_map_put(taken, trv_writer_string(&name), 0);
}

trv_status trv_coreml_name_features(const trv_function *function, trv_arena *arena,
                                    const char ***out_names) {
    trv_map taken = {&arena->allocator};
    for (size_t i = 0; i < TRV_COUNT_OF(keywords); i++) {
        TRV_TRY(trv_map_put(&taken, trv_string_of(keywords[i]), 0));
    }

    TRV_TRY(TRV_NEW(&arena->allocator, *out_names, function->input_count + function->output_count));
    const char **name = *out_names;
    for (size_t i = 0; i < function->input_count; i++) {
        TRV_TRY(name_feature(&taken, &function->input_ports[i], "input", i, name++));
    }
    for (size_t i = 0; i < function->output_count; i++) {
        TRV_TRY(name_feature(&taken, &function->output_ports[i], "output", i, name++));
    }
    return TRV_OK;
}
