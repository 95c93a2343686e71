// The Hugging Face cache, which the `huggingface_hub` library reads and writes too:
//
//     models--ORG--NAME/blobs/HASH                  a file's content
//                       snapshots/COMMIT/FILE       a relative link to its blob
//                       refs/main                   the commit that was fetched last
//                       .no_exist/COMMIT/FILE       says that the commit has no such file
//     .locks/models--ORG--NAME/HASH.lock            locked while that blob is downloaded
#ifndef TRIVET_APPS_HUB_CACHE_H
#define TRIVET_APPS_HUB_CACHE_H

#include "options.h"

typedef struct repository {
    const char *id;  // ORG/NAME.
    const char *tag; // What follows the colon, or NULL.
    const char *folder;
    const char *lock_folder;
} repository;

// $HF_HOME, and the folder of models in it unless $HF_HUB_CACHE names another.
const char *hub_home(void);
const char *hub_cache(void);

// False if `name` does not have the form ORG/NAME or ORG/NAME:TAG.
bool parse_repository(const char *name, repository *out_repository);

// ORG/NAME for a path that starts with models--ORG--NAME, and NULL for any other.
const char *id_of_folder(const char *path);

// Whatever a server says becomes part of a path only after passing one of these.
bool is_hash(const char *text, size_t digits);
bool is_safe_file_name(const char *name);

// NULL if there is none.
const char *cached_commit(const repository *repo);
TRV_MUST_USE trv_status set_cached_commit(const repository *repo, const char *commit);

const char *snapshot_folder(const repository *repo, const char *commit);

// Sorted names: of a folder's entries, and of the whole files under it, relative to it.
text_list list_folder(const char *folder);
text_list list_files(const char *folder);

bool is_marked_absent(const repository *repo, const char *commit, const char *name);
TRV_MUST_USE trv_status mark_absent(const repository *repo, const char *commit, const char *name);

// Makes the blob appear in the snapshot.
TRV_MUST_USE trv_status link_blob(const repository *repo, const char *commit, const char *name,
                                  const char *hash);

#endif
