// Opening the files that a reader needs, and those that one file names in another.
#ifndef TRV_FORMATS_INPUT_H
#define TRV_FORMATS_INPUT_H

#include "base/arena.h"
#include "base/file.h"

// Maps a file for as long as the arena lives.
TRV_MUST_USE trv_status trv_input_open(trv_arena *arena, const char *path, trv_file **out_file);

// The path of `name`, which was read from a file, in a folder that may be empty. A name that could
// lead out of the folder is an error. Links are followed, as a model cache needs.
TRV_MUST_USE trv_status trv_input_path(trv_arena *arena, trv_string folder, trv_string name,
                                       const char **out_path);

#endif
