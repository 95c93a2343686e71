// Renders each case of a JSON file, and prints an array of {"text", "spans"} or {"error"}.
// A case has "template", and may have "messages", "variables", "prompt" and "continue".
#include <stdio.h>

#include "formats/json.h"
#include "text/template/template.h"

static trv_status render(const trv_json *request, trv_marked_text *out_rendered) {
    trv_template_input input = {
        .messages = trv_json_find(request, "messages"),
        .variables = trv_json_find(request, "variables"),
    };
    TRV_TRY(trv_json_get_bool(request, "prompt", &input.add_generation_prompt));
    TRV_TRY(trv_json_get_bool(request, "continue", &input.continue_final_message));

    trv_template *template = NULL;
    trv_string source = trv_json_text(trv_json_find(request, "template"));
    TRV_TRY(trv_template_parse(&trv_system_allocator, source, &template));

    trv_status status = trv_template_render(template, &input, &trv_system_allocator, out_rendered);
    trv_template_free(template);
    return status;
}

static void answer(const trv_json *request, trv_writer *out) {
    trv_marked_text rendered = {0};
    trv_status status = render(request, &rendered);

    trv_json_write_bracket(out, '{');
    trv_json_write_key(out, trv_string_of(status ? "error" : "text"));
    trv_json_write_string(out, status ? trv_string_of(trv_status_message(status)) : rendered.text);
    trv_json_write_key(out, trv_string_of("spans"));
    trv_json_write_bracket(out, '[');
    for (size_t i = 0; i < rendered.span_count; i++) {
        trv_text_span span = rendered.spans[i];
        trv_json_write_string(out, trv_string_slice(rendered.text, span.start, span.end));
    }
    trv_json_write_bracket(out, ']');
    trv_json_write_bracket(out, '}');

    trv_status_release(status);
    trv_rendered_text_free(&trv_system_allocator, &rendered);
}

int main(int argc, char **argv) {
    trv_arena arena;
    trv_arena_init(&arena, &trv_system_allocator);
    const trv_json *requests = NULL;
    if (argc != 2 || trv_json_parse_file(&arena, argv[1], &requests)) {
        return 1;
    }

    trv_writer out = {&arena.allocator};
    trv_json_write_bracket(&out, '[');
    for (size_t i = 0; i < trv_json_item_count(requests); i++) {
        answer(&requests->items[i], &out);
    }
    trv_json_write_bracket(&out, ']');

    puts(trv_writer_string(&out).data);
    trv_arena_clear(&arena);
    return 0;
}
