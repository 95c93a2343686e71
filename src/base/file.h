// Paths, and files that are read by mapping.
#ifndef TRV_BASE_FILE_H
#define TRV_BASE_FILE_H

#include "base/refcount.h"
#include "base/string.h"

// A file's bytes. Tensors that point into a file keep a reference to it.
typedef struct trv_file {
    trv_refcount references;
    trv_allocator allocator;
    const char *path;
    trv_string bytes;
    int64_t modified; // Nanoseconds since 1970.
    bool is_mapped;   // A pipe cannot be mapped, and is read into memory.
} trv_file;

// Errors name the path. A Git LFS pointer in place of the contents is an error that says so.
TRV_MUST_USE trv_status trv_file_open(const trv_allocator *allocator, const char *path,
                                      trv_file **out_file);
trv_file *trv_file_retain(trv_file *file);

// Takes a trv_file. The type fits trv_arena_adopt and the owner of a tensor.
void trv_file_release(void *file);

// Stops counting these bytes of the file as the process's memory. They stay readable.
void trv_file_evict(const trv_file *file, const void *start, size_t size);

bool trv_path_exists(const char *path);
bool trv_path_is_folder(const char *path);

// "FOLDER/NAME", or NULL if memory runs out.
char *trv_path_join(const trv_allocator *allocator, const char *folder, const char *name);

// Makes the folder and its parents.
TRV_MUST_USE trv_status trv_folder_create(const trv_allocator *allocator, const char *path);

#endif
