// `trivet pull`: downloads a model, or updates the cached one, and prints its path.
#include <stdio.h>
#include <string.h>

#include "command.h"
#include "hub/hub.h"
#include "output.h"

static const char *missing;

static const option pull_options[] = {
    {0, "missing", "PART", "Get only what the cache lacks: of the model, or of its tokenizer",
     .text = &missing, .choices = "model|tokenizer"},
    {0},
};

static trv_status run(text_list operands) {
    const char *path = NULL;
    if (missing) {
        model_need need = strcmp(missing, "model") == 0 ? NEED_EVERYTHING : NEED_TOKENIZER;
        TRY(find_model(operands.items[0], need, &path));
    } else {
        TRY(pull_model(operands.items[0], &path));
    }

    if (wants_json()) {
        put_open(NULL, '{');
        put_text("model", operands.items[0]);
        put_text("path", path);
        put_close('}');
    } else {
        puts(path);
    }
    return TRV_OK;
}

const command pull_command = {
    .name = "pull",
    .operands = "ORG/NAME[:TAG]",
    .summary = "Download or update a model from Hugging Face",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct",
    .least_operands = 1,
    .most_operands = 1,
    .options = {pull_options, hub_options, output_options},
    .run = run,
};
