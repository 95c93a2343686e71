// Downloads one file into the cache.
#ifndef TRIVET_APPS_HUB_DOWNLOAD_H
#define TRIVET_APPS_HUB_DOWNLOAD_H

#include "hub/cache.h"

enum {
    SHA1_DIGITS = 40,
    SHA256_DIGITS = 64,
};

typedef struct remote_file {
    const char *name;
    const char *path; // For a request.
    const char *hash; // SHA-256 of a large file, or the git blob id of any other.
    uint64_t size;
} remote_file;

// Makes the file's blob, unless it is there. The blob gets its name only once its size and hash
// are right; until then the bytes are in HASH.incomplete, from which the next attempt resumes.
TRV_MUST_USE trv_status download_blob(const repository *repo, const remote_file *file);

#endif
