// Folders that are written whole or not at all.
#ifndef TRV_BASE_FOLDER_H
#define TRV_BASE_FOLDER_H

#include "base/file.h"

// Makes the files of a folder that exists and is empty.
typedef trv_status trv_folder_filler(void *context, const char *folder);

// Fills a folder under a temporary name, and renames it at the end. One that is already at `path`
// is then replaced, but only if `is_own` accepts the name of every entry in it.
TRV_MUST_USE trv_status trv_folder_write(const trv_allocator *allocator, const char *path,
                                         bool (*is_own)(trv_string name), trv_folder_filler *fill,
                                         void *context);

#endif
