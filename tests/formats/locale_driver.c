// A host that has adopted its user's locale. It prints what the library reads and writes then.
//
//     formats_locale_driver MATRIX.mtx COPY.mtx GRAPH.mlir MODEL TEMPLATE
#include <locale.h>
#include <stdio.h>

#include "support/test.h"

static void print_text(trv_tensor *text) {
    printf("%.*s\n", (int)trv_tensor_size(text), (const char *)trv_tensor_data(text));
    trv_tensor_release(text);
}

static void copy_matrix(trv_runtime *runtime, const char *from, const char *to) {
    trv_sparse_options options;
    trv_sparse_options_init(&options);
    options.format = "Dense(SparseList(Element(0.5)))";

    trv_tensor *matrix = NULL;
    trv_tensor *filled = NULL;
    trv_tensor *text = NULL;
    assert_ok(trv_sparse_load(runtime, from, NULL, &matrix));
    assert_ok(trv_sparse_save(matrix, to));
    assert_ok(trv_sparse_with_fill(matrix, &(double){0.5}, &filled));
    trv_tensor_release(matrix);
    assert_ok(trv_sparse_convert(filled, &options, &matrix));
    assert_ok(trv_sparse_print(matrix, 4, &text));
    puts(trv_sparse_format(matrix).text);
    print_text(text);
    trv_tensor_release(filled);
    trv_tensor_release(matrix);
}

// Through JSON and back.
static void convert_graph(trv_runtime *runtime, const char *path) {
    trv_module *module = NULL;
    trv_tensor *text = NULL;
    assert_ok(trv_module_load(runtime, path, NULL, &module));
    assert_ok(trv_module_export(module, "json", NULL, &text));
    trv_module_release(module);
    assert_ok(
        trv_module_parse(runtime, trv_tensor_data(text), trv_tensor_size(text), NULL, &module));
    print_text(text);

    assert_ok(trv_module_export(module, "stablehlo", NULL, &text));
    print_text(text);
    assert_ok(trv_module_print(module, &text));
    print_text(text);
    trv_module_release(module);
}

static void use_model(trv_runtime *runtime, const char *path, const char *template) {
    trv_session *session = NULL;
    trv_model *model = NULL;
    trv_context *context = NULL;
    float logits[2 * 256];
    assert_ok(trv_session_open(runtime, NULL, &session));
    assert_ok(trv_model_load(session, path, NULL, &model));
    assert_ok(trv_context_create(model, NULL, &context));
    assert_ok(trv_context_decode_logits(context, (int32_t[]){1, 2}, 2, logits, 2 * 256));

    trv_sampling sampling;
    trv_context_get_sampling(context, &sampling);
    printf("penalty %d%%, logit %d\n", (int)(sampling.repetition_penalty * 100),
           (int)(logits[256] * 1e6));
    sampling.top_p = 1.25F;
    trv_status status = trv_context_set_sampling(context, &sampling);
    puts(trv_status_message(status));
    trv_status_release(status);

    trv_chat_options options;
    trv_chat_options_init(&options);
    options.chat_template = template;
    options.variables = "{\"x\": 2.5}";
    trv_chat *chat = NULL;
    const trv_prompt *prompt = NULL;
    assert_ok(trv_chat_create(model, &options, &chat));
    assert_ok(trv_chat_render(chat, &prompt));
    puts(prompt->text);

    trv_chat_release(chat);
    trv_context_release(context);
    trv_model_release(model);
    trv_session_release(session);
}

int main(int count, char **arguments) {
    if (count != 6 || !setlocale(LC_ALL, "")) {
        return 2;
    }

    trv_runtime *runtime = test_runtime(2, NULL);
    copy_matrix(runtime, arguments[1], arguments[2]);
    convert_graph(runtime, arguments[3]);
    use_model(runtime, arguments[4], arguments[5]);
    trv_runtime_release(runtime);

    // The host's own numbers are still as its user wants them.
    printf("%.1f\n", 0.5);
    return 0;
}
