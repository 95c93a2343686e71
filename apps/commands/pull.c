// `trivet pull`: downloads a model, or updates the cached one, and prints its path.
#include <stdio.h>

#include "command.h"
#include "hub/hub.h"
#include "output.h"

static trv_status run(text_list operands) {
    const char *path = NULL;
    TRY(pull_model(operands.items[0], &path));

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
    .options = {hub_options, output_options},
    .run = run,
};
