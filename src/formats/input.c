#include "formats/input.h"

#include "base/arithmetic.h"
#include "base/writer.h"

trv_status trv_input_open(trv_arena *arena, const char *path, trv_file **out_file) {
    TRV_TRY(trv_file_open(arena->parent, path, out_file));
    return trv_arena_adopt(arena, trv_file_release, *out_file);
}

static bool stays_in_folder(trv_string name) {
    bool stays = !trv_string_starts_with(name, "/") &&
                 trv_string_find(name, (trv_string){"", 1}, 0) == SIZE_MAX;
    for (size_t start = 0, end = 0; stays && start < name.size; start = end + 1) {
        end = TRV_MIN(trv_string_find(name, trv_string_of("/"), start), name.size);
        stays = !trv_string_is(trv_string_slice(name, start, end), "..");
    }
    return stays;
}

trv_status trv_input_path(trv_arena *arena, trv_string folder, trv_string name,
                          const char **out_path) {
    *out_path = NULL;
    TRV_REQUIRE(stays_in_folder(name), TRV_INVALID_DATA,
                "\"%.*s\" leaves the model's folder: a path must be relative and without \"..\"",
                TRV_SHOW(name));

    trv_writer path = {&arena->allocator};
    trv_write_string(&path, folder);
    trv_write_text(&path, folder.size == 0 || trv_string_ends_with(folder, "/") ? "" : "/");
    trv_write_string(&path, name);
    *out_path = trv_writer_string(&path).data;
    return trv_writer_status(&path);
}
