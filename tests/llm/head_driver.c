// llm_head_driver MAIN HEAD OUT.npy TOKEN...: the logits of a drafter head's first drafts.
//
// The executor never shows them, so this runs the two modules' functions itself, passing tensors by
// name as docs/language-model-graphs.md describes. The last token is the pending one.
#include <stdlib.h>
#include <string.h>

#include "support/test.h"

enum {
    DRAFT_COUNT = 4,
    PAGE_COUNT = 4,
    MOST_TOKENS = PAGE_COUNT * TRV_KV_BLOCK,
    MOST_TENSORS = 64,
};

typedef struct tensor_table {
    trv_runtime *runtime;
    const char *names[MOST_TENSORS];
    trv_tensor *tensors[MOST_TENSORS];
} tensor_table;

static trv_tensor **slot_of(tensor_table *table, const char *name) {
    size_t i = 0;
    while (table->names[i] && strcmp(table->names[i], name) != 0) {
        assert_true(++i < MOST_TENSORS);
    }
    table->names[i] = name;
    return &table->tensors[i];
}

static void put(tensor_table *table, const char *name, trv_tensor *tensor) {
    trv_tensor **slot = slot_of(table, name);
    trv_tensor_release(*slot);
    *slot = tensor;
}

static void put_integers(tensor_table *table, const char *name, trv_type type,
                         const int32_t *values) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_tensor_create(table->runtime, type, NULL, 0, &tensor));
    memcpy(trv_tensor_data(tensor), values, trv_tensor_size(tensor));
    put(table, name, tensor);
}

// An input that the table lacks is state, which starts as zeros.
static void run(tensor_table *table, const trv_model *model, const char *name) {
    trv_executable *executable = trv_model_get_info(model)->executable;
    const trv_function *function = trv_module_find(trv_executable_module(executable), name);
    size_t input_count = 0;
    size_t output_count = 0;
    const trv_port *input_ports = trv_function_inputs(function, &input_count);
    const trv_port *output_ports = trv_function_outputs(function, &output_count);

    trv_tensor *inputs[MOST_TENSORS];
    for (size_t i = 0; i < input_count; i++) {
        trv_tensor **slot = slot_of(table, input_ports[i].name);
        if (!*slot) {
            trv_type type = input_ports[i].type;
            type.dims[0] = PAGE_COUNT;
            assert_ok(trv_tensor_create(table->runtime, type, NULL, 0, slot));
        }
        inputs[i] = *slot;
    }

    trv_run_options options;
    trv_run_options_init(&options);
    options.function = name;
    trv_tensor *outputs[MOST_TENSORS] = {NULL};
    assert_ok(trv_executable_run(executable, inputs, input_count, outputs, output_count, &options));
    for (size_t i = 0; i < output_count; i++) {
        put(table, output_ports[i].name, outputs[i]);
    }
}

static void embed(tensor_table *table, const trv_model *model, const int32_t *tokens, int start,
                  int count) {
    int32_t positions[MOST_TOKENS];
    for (int i = 0; i < count; i++) {
        positions[i] = start + i;
    }
    put_integers(table, "tokens", TRV_TYPE(TRV_I32, count), tokens);
    put_integers(table, "positions", TRV_TYPE(TRV_I32, count), positions);
    put_integers(table, "sequence", TRV_TYPE(TRV_I32, count), (int32_t[MOST_TOKENS]){0});
    run(table, model, "embed");
}

static void write_drafts(tensor_table *table, const trv_model *model, const trv_model *head,
                         int32_t token, int position, const char *path) {
    int32_t size = (int32_t)trv_model_get_info(model)->vocabulary_size;
    trv_tensor *drafts = NULL;
    assert_ok(
        trv_tensor_create(table->runtime, TRV_TYPE(TRV_F32, DRAFT_COUNT, size), NULL, 0, &drafts));

    float *row = trv_tensor_data(drafts);
    for (int draft = 0; draft < DRAFT_COUNT; draft++, row += size) {
        embed(table, model, &token, position, 1);
        run(table, head, "draft");
        memcpy(row, trv_tensor_data(*slot_of(table, "logits")), size * sizeof *row);
        for (int32_t i = 0; i < size; i++) {
            token = row[i] > row[token] ? i : token;
        }
    }
    assert_ok(trv_npy_save(drafts, path));
    trv_tensor_release(drafts);
}

static trv_model *load(trv_runtime *runtime, const char *path) {
    trv_model_options options;
    trv_model_options_init(&options);
    options.kv_dtype = TRV_F32;

    trv_session *session = NULL;
    trv_model *model = NULL;
    assert_ok(trv_session_open(runtime, "cpu", &session));
    assert_ok(trv_model_load(session, path, &options, &model));
    trv_session_release(session);
    return model;
}

int main(int argument_count, char **arguments) {
    int32_t tokens[MOST_TOKENS];
    int pending = argument_count - 5;
    if (pending < 1 || pending >= MOST_TOKENS) {
        return 2;
    }
    for (int i = 0; i <= pending; i++) {
        tokens[i] = (int32_t)strtol(arguments[4 + i], NULL, 10);
    }

    tensor_table table = {test_runtime(2, NULL)};
    trv_model *model = load(table.runtime, arguments[1]);
    trv_model *head = load(table.runtime, arguments[2]);
    put_integers(&table, "page_table", TRV_TYPE(TRV_I32, 1, PAGE_COUNT), (int32_t[]){2, 0, 3, 1});
    put_integers(&table, "logit_rows", TRV_TYPE(TRV_I32, 1), (int32_t[]){pending - 1});
    embed(&table, model, tokens, 0, pending);
    run(&table, model, "prefill");
    write_drafts(&table, model, head, tokens[pending], pending, arguments[3]);

    for (size_t i = 0; i < MOST_TENSORS; i++) {
        trv_tensor_release(table.tensors[i]);
    }
    trv_model_release(head);
    trv_model_release(model);
    trv_runtime_release(table.runtime);
    return 0;
}
