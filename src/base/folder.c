#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/partial.h"

static trv_status check_replaceable(const char *path, bool (*is_own)(trv_string name)) {
    DIR *folder = opendir(path);
    if (!folder) {
        return errno == ENOENT ? TRV_OK
                               : trv_fail_system(errno, "cannot write the folder %s", path);
    }

    trv_status status = TRV_OK;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread reads this stream.
    for (const struct dirent *entry = NULL; !status && (entry = readdir(folder));) {
        trv_string name = trv_string_of(entry->d_name);
        if (!trv_string_is(name, ".") && !trv_string_is(name, "..") && !is_own(name)) {
            status = trv_fail(TRV_INVALID_ARGUMENT,
                              "cannot replace the folder %s: it holds %s, which would be lost",
                              path, entry->d_name);
        }
    }
    closedir(folder);
    return status;
}

// Moves `fresh` to `path`, and what was there to `fresh` or `old`. A failure moves neither.
static trv_status exchange(const char *path, const char *fresh, const char *old) {
#ifdef RENAME_EXCHANGE
    // In one step, the path is never without a folder. Not every file system can do that.
    if (renameat2(AT_FDCWD, fresh, AT_FDCWD, path, RENAME_EXCHANGE) == 0) {
        return TRV_OK;
    }
    if (errno != ENOENT && errno != EINVAL && errno != ENOSYS) {
        return trv_fail_system(errno, "cannot write the folder %s", path);
    }
#endif

    bool had_old = rename(path, old) == 0;
    if ((had_old || errno == ENOENT) && rename(fresh, path) == 0) {
        return TRV_OK;
    }

    int error = errno;
    if (had_old) {
        (void)rename(old, path);
    }
    return trv_fail_system(error, "cannot write the folder %s", path);
}

// The new folder is made inside `staging`, and the old one is moved there to be removed with it.
static trv_status fill_and_exchange(const trv_allocator *arena, const char *path,
                                    const char *staging, trv_folder_filler *fill, void *context) {
    const char *fresh = trv_path_join(arena, staging, "new");
    const char *old = trv_path_join(arena, staging, "old");
    TRV_TRY(TRV_ALLOCATED(fresh && old));
    TRV_TRY(trv_folder_create(arena, fresh));
    TRV_TRY(fill(context, fresh));
    return exchange(path, fresh, old);
}

static trv_status write_beside(const trv_allocator *arena, trv_string path, trv_folder_filler *fill,
                               void *context) {
    while (path.size > 1 && trv_string_ends_with(path, "/")) {
        path.size--;
    }
    const char *target = trv_string_copy(arena, path);
    TRV_TRY(TRV_ALLOCATED(target));

    trv_partial staging;
    TRV_TRY(trv_partial_create(arena, target, true, &staging));
    trv_status status = fill_and_exchange(arena, staging.target, staging.path, fill, context);
    trv_partial_free(&staging);
    return status;
}

trv_status trv_folder_write(const trv_allocator *allocator, const char *path,
                            bool (*is_own)(trv_string name), trv_folder_filler *fill,
                            void *context) {
    TRV_TRY(check_replaceable(path, is_own));

    trv_arena arena;
    trv_arena_init(&arena, allocator);
    trv_status status = write_beside(&arena.allocator, trv_string_of(path), fill, context);
    trv_arena_clear(&arena);
    return status;
}
