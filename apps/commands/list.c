// `trivet list`: the models in the Hugging Face cache whose weights are whole.
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "command.h"
#include "hub/selection.h"
#include "output.h"

static uint64_t total_size(const char *folder, text_list files) {
    uint64_t total = 0;
    for (size_t i = 0; i < files.count; i++) {
        struct stat facts;
        total +=
            stat(format_text("%s/%s", folder, files.items[i]), &facts) == 0 ? facts.st_size : 0;
    }
    return total;
}

static void show_model(const char *name, const char *path, uint64_t size) {
    if (wants_json()) {
        put_open(NULL, '{');
        put_text("name", name);
        put_text("path", path);
        put_count("bytes", size);
        put_close('}');
    } else {
        printf("%-60s %9s\n", name, format_size(size));
    }
}

// Shows the models that `path`, a snapshot, would be used for, and counts them.
static size_t show_snapshot(repository repo, const char *path) {
    text_list names = list_files(path);
    text_list tags = gguf_tags(names);
    text_list files = {0};
    size_t count = 0;

    const char *used = find_cached_model(&repo, NEED_WEIGHTS);
    if (used && strcmp(used, path) == 0) {
        trv_status_release(select_weights(names, path, &files));
        show_model(repo.id, path, total_size(path, files));
        count++;
    }

    for (size_t i = 0; i < tags.count; i++) {
        repo.tag = tags.items[i];
        used = find_cached_model(&repo, NEED_WEIGHTS);
        if (used && strncmp(used, path, strlen(path)) == 0) {
            trv_status_release(select_gguf(names, repo.tag, &files));
            show_model(format_text("%s:%s", repo.id, repo.tag), used, total_size(path, files));
            count++;
        }
    }
    return count;
}

static size_t show_repository(const char *folder) {
    const char *id = id_of_folder(folder);
    repository repo;
    if (!id || !parse_repository(id, &repo)) {
        return 0;
    }

    size_t count = 0;
    text_list commits = list_folder(format_text("%s/snapshots", repo.folder));
    for (size_t i = 0; i < commits.count; i++) {
        count += show_snapshot(repo, snapshot_folder(&repo, commits.items[i]));
    }
    return count;
}

static trv_status run(text_list operands) {
    (void)operands;
    if (wants_json()) {
        put_open(NULL, '{');
        put_text("cache", hub_cache());
        put_open("models", '[');
    }

    size_t count = 0;
    text_list folders = list_folder(hub_cache());
    for (size_t i = 0; i < folders.count; i++) {
        count += show_repository(folders.items[i]);
    }

    if (wants_json()) {
        put_close(']');
        put_close('}');
    } else if (count == 0) {
        note("No models in %s. `trivet pull ORG/NAME` downloads one.", hub_cache());
    }
    return TRV_OK;
}

const command list_command = {
    .name = "list",
    .operands = "",
    .summary = "List the models that have been downloaded",
    .example = "--json",
    .options = {output_options},
    .run = run,
};
