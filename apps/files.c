// Looks inside the library, so that the project has one way to write a file.
#include "files.h"

#include "base/file.h"
#include "base/file_output.h"
#include "report.h"

trv_status save_text(const char *path, const char *text) {
    return trv_file_write(&trv_system_allocator, path, trv_string_of(text));
}

trv_status make_folders(const char *path) {
    return trv_folder_create(&trv_system_allocator, path);
}

trv_status make_parent_folders(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? make_folders(format_text("%.*s", (int)(slash - path), path)) : TRV_OK;
}
