#include "language/chat_template.h"

#include <string.h>

#include "input.h"
#include "report.h"

static const char *system_text;
static const char *template_file;
static const char *tools_file;
static text_list variables;

const option template_options[] = {
    {'s', "system", "TEXT", "The system prompt", .text = &system_text},
    {0, "var", "NAME=VALUE", "A variable of the template, as in enable_thinking=false",
     .list = &variables},
    {0, "tools", "FILE", "A JSON array of tools to describe to the model", .text = &tools_file},
    {0, "template", "FILE", "A Jinja chat template, in place of the model's",
     .text = &template_file},
    {0},
};

const char *system_prompt(void) {
    return system_text;
}

bool has_template(const trv_model_info *info) {
    return template_file || info->chat_template;
}

bool wants_template(void) {
    return system_text || template_file || tools_file || variables.count > 0;
}

// A value is JSON if it can be read as that, or as one of Python's constants; otherwise a string.
static const char *as_json(const char *value) {
    static const char *const constants[][2] = {
        {"True", "true"}, {"False", "false"}, {"None", "null"}};
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        value = strcmp(value, constants[i][0]) == 0 ? constants[i][1] : value;
    }

    json_value parsed = NULL;
    trv_status status = json_parse(value, strlen(value), &parsed);
    const char *json = status ? json_quote(value, strlen(value)) : value;
    trv_status_release(status);
    return json;
}

static trv_status read_tools(void) {
    json_value tools = NULL;
    TRY(read_shared_json(tools_file, &tools));
    if (!json_is_array(tools)) {
        return fail("%s: expected a JSON array of tools", tools_file);
    }

    text_list_add(&variables, format_text("tools=%s", json_source(tools)));
    return TRV_OK;
}

static const char *variables_as_json(void) {
    text_list members = {0};
    for (size_t i = 0; i < variables.count; i++) {
        const char *variable = variables.items[i];
        const char *equals = strchr(variable, '=');
        if (!equals) {
            usage_error("--var takes NAME=VALUE, found '%s'", variable);
        }
        text_list_add(&members, format_text("%s:%s", json_quote(variable, equals - variable),
                                            as_json(equals + 1)));
    }
    return format_text("{%s}", join_texts(members, ","));
}

trv_status create_chat(trv_model *model, trv_chat **out_chat) {
    trv_chat_options options;
    trv_chat_options_init(&options);

    if (template_file) {
        input_text source = {0};
        TRY(read_shared_text(template_file, KEEP_LINE_ENDS, &source));
        options.chat_template = source.data;
    }
    if (tools_file) {
        TRY(read_tools());
    }

    options.variables = variables_as_json();
    return trv_chat_create(model, &options, out_chat);
}
