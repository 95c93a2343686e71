// From a device's name to the file of its plugin.
#include <glob.h>
#include <stdlib.h>

#include "backends/pjrt/plugin.h"
#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/writer.h"

#define PLUGIN_VARIABLE "TRIVET_PJRT_PLUGIN"

// Takes ":N" off the end of the text, if it is there.
static void take_index(trv_string *text, size_t *out_index) {
    size_t start = text->size;
    while (start > 0 && text->data[start - 1] >= '0' && text->data[start - 1] <= '9') {
        start--;
    }
    if (start == 0 || start == text->size || text->data[start - 1] != ':') {
        return;
    }

    trv_cursor digits = {trv_string_slice(*text, start, text->size)};
    uint64_t index = 0;
    *out_index = trv_cursor_parse_u64(&digits, &index) ? index : SIZE_MAX;
    text->size = start - 1;
}

trv_status trv_pjrt_parse_name(trv_arena *arena, const char *name, trv_pjrt_request *out_request) {
    *out_request = (trv_pjrt_request){0};
    trv_string text = trv_string_of(name);
    take_index(&text, &out_request->index);
    out_request->wants_cuda = trv_string_is(text, "cuda");
    if (out_request->wants_cuda || trv_string_is(text, "pjrt")) {
        return TRV_OK;
    }

    trv_string path = trv_string_slice(text, strlen("pjrt:"), text.size);
    TRV_REQUIRE(trv_string_starts_with(text, "pjrt:") && path.size > 0, TRV_NOT_FOUND,
                "unknown device '%s': expected cpu, cuda[:N], pjrt[:N] or pjrt:PLUGIN.so[:N]",
                name);
    return TRV_ALLOCATED(out_request->path = trv_string_copy(&arena->allocator, path));
}

// Folders from the environment go into a pattern, and must match only themselves.
static void write_escaped(trv_string folder, trv_writer *pattern) {
    for (size_t i = 0; i < folder.size; i++) {
        trv_write_text(pattern, strchr("*?[\\", folder.data[i]) ? "\\" : "");
        trv_write_byte(pattern, folder.data[i]);
    }
}

// Looks in FOLDER/PACKAGES, where the second is a pattern. Of several versions, it takes the last.
static trv_status search(trv_arena *arena, trv_string folder, const char *packages,
                         trv_pjrt_request *request) {
    static const char *const files[] = {
        "jax_plugins/xla_cuda*/xla_cuda_plugin.so",
        "jax_plugins/xla_rocm*/xla_rocm_plugin.so",
        "libtpu/libtpu.so",
        "xla_plugins/*/*pjrt*.so",
    };

    size_t count = request->wants_cuda ? 1 : TRV_COUNT_OF(files);
    for (size_t i = 0; i < count && !request->path; i++) {
        trv_writer pattern = {&arena->allocator};
        write_escaped(folder, &pattern);
        trv_write_format(&pattern, "%s/%s", packages, files[i]);
        TRV_TRY(trv_writer_status(&pattern));

        glob_t found = {0};
        bool is_there = glob(pattern.bytes.items, 0, NULL, &found) == 0;
        if (is_there) {
            request->path = trv_string_copy(&arena->allocator,
                                            trv_string_of(found.gl_pathv[found.gl_pathc - 1]));
        }
        globfree(&found);
        TRV_TRY(is_there ? TRV_ALLOCATED(request->path) : TRV_OK);
    }
    return TRV_OK;
}

// Where pip installs, from the most particular place to the most general.
static const struct {
    const char *variable; // A list of folders, or NULL for the root.
    const char *packages;
} places[] = {
    {"PYTHONPATH", ""},
    {"VIRTUAL_ENV", "/lib/python3*/site-packages"},
    {"CONDA_PREFIX", "/lib/python3*/site-packages"},
    {"PATH", "/../lib/python3*/site-packages"},
    {"HOME", "/.local/lib/python3*/site-packages"},
    {NULL, "/usr/local/lib/python3*/*-packages"},
    {NULL, "/usr/lib/python3*/*-packages"},
};

static trv_status search_places(trv_arena *arena, trv_pjrt_request *request) {
    for (size_t i = 0; i < TRV_COUNT_OF(places); i++) {
        if (!places[i].variable) {
            TRV_TRY(search(arena, trv_string_of(""), places[i].packages, request));
            continue;
        }

        // A relative folder would load code from wherever the process happens to run.
        for (const char *list = getenv(places[i].variable); list && *list;) {
            trv_string folder = {list, strcspn(list, ":")};
            TRV_TRY(*list == '/' ? search(arena, folder, places[i].packages, request) : TRV_OK);
            list += folder.size + (list[folder.size] == ':');
        }
    }
    return TRV_OK;
}

// "cuda" prefers pip's CUDA plugin to the variable, which may well name one for another platform.
trv_status trv_pjrt_find_plugin(trv_arena *arena, trv_pjrt_request *request) {
    const char *named = getenv(PLUGIN_VARIABLE);
    named = named && *named ? named : NULL;
    if (!request->path && (request->wants_cuda || !named)) {
        TRV_TRY(search_places(arena, request));
    }

    request->path = request->path ? request->path : named;
    TRV_REQUIRE(request->path, TRV_NOT_FOUND,
                "no %s plugin was found: install one, as with `pip install %s`, or name its file "
                "in " PLUGIN_VARIABLE,
                request->wants_cuda ? "CUDA" : "PJRT",
                request->wants_cuda ? "'jax[cuda12]'" : "xla-cpu-pjrt");
    return TRV_OK;
}
