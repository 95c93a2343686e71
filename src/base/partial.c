// Only the holder of a partial's lock renames or removes it, and only after seeing that the name
// still leads to what it has locked.
#include "base/partial.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/writer.h"

enum {
    MOST_WRITERS = 10000, // Of one name at a time.
    LONGEST_STEM = 120,   // Leaves room for the suffix in any file system's names.
    OPEN_FOLDERS = 8,
    OPEN_TO_LOCK = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
};

static bool leads_to(const char *path, int descriptor) {
    struct stat named;
    struct stat held;
    return lstat(path, &named) == 0 && fstat(descriptor, &held) == 0 &&
           named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

static void remove_held(const char *path, int descriptor) {
    if (leads_to(path, descriptor) && unlink(path) != 0) {
        // NOLINTNEXTLINE(concurrency-mt-unsafe): only FTW_CHDIR is.
        nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    }
}

void trv_partial_remove_if_abandoned(const char *path) {
    // NFS locks only what is open for writing, and a folder cannot be.
    int descriptor = open(path, O_WRONLY | OPEN_TO_LOCK);
    if (descriptor < 0 && errno != ENOENT) {
        descriptor = open(path, O_RDONLY | OPEN_TO_LOCK);
    }
    if (descriptor < 0) {
        return;
    }

    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) {
        remove_held(path, descriptor);
    }
    close(descriptor);
}

// Gives errno's value, which is EEXIST if the name is another writer's.
static int claim(const char *path, bool is_folder, int *out_descriptor) {
    trv_partial_remove_if_abandoned(path);
    if (is_folder && mkdir(path, 0777) != 0) {
        return errno;
    }
    int descriptor =
        open(path, OPEN_TO_LOCK | (is_folder ? O_RDONLY : O_WRONLY | O_CREAT | O_EXCL), 0666);
    if (descriptor < 0) {
        return is_folder && errno == ENOENT ? EEXIST : errno;
    }

    // Until it is locked, another writer may take it for abandoned.
    bool is_taken = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (is_taken || !leads_to(path, descriptor)) {
        close(descriptor);
        return EEXIST;
    }
    *out_descriptor = descriptor;
    return 0;
}

static char *resolve(const trv_allocator *allocator, const char *path) {
    struct stat facts;
    char resolved[PATH_MAX];
    bool is_link = lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode) && realpath(path, resolved);
    return trv_string_copy(allocator, trv_string_of(is_link ? resolved : path));
}

static size_t stem_end(const char *target) {
    const char *slash = strrchr(target, '/');
    size_t start = slash ? slash + 1 - target : 0;
    size_t end = TRV_MIN(strlen(target), start + LONGEST_STEM);
    while (end > start && (target[end] & 0xC0) == 0x80) {
        end--;
    }
    return end;
}

trv_status trv_partial_create(const trv_allocator *allocator, const char *target, bool is_folder,
                              trv_partial *out_partial) {
    *out_partial = (trv_partial){allocator, resolve(allocator, target), NULL, -1};
    TRV_TRY(TRV_ALLOCATED(out_partial->target));

    trv_writer path = {allocator};
    int error = EEXIST;
    for (int number = 0; error == EEXIST && number < MOST_WRITERS; number++) {
        trv_writer_truncate(&path, 0);
        trv_write(&path, out_partial->target, stem_end(out_partial->target));
        trv_write_format(&path, ".%d" TRV_PARTIAL_SUFFIX, number);
        error = path.failed ? ENOMEM : claim(path.bytes.items, is_folder, &out_partial->descriptor);
    }

    out_partial->path = path.bytes.items;
    if (error) {
        trv_partial_free(out_partial);
        return path.failed ? trv_out_of_memory()
                           : trv_fail_system(error, "cannot write %s", target);
    }
    return TRV_OK;
}

trv_status trv_partial_publish(const trv_partial *partial) {
    // Machines that share a disk need not share its locks.
    TRV_REQUIRE(leads_to(partial->path, partial->descriptor), TRV_SYSTEM_ERROR,
                "cannot write %s: another process has removed %s", partial->target, partial->path);
    return rename(partial->path, partial->target) == 0
               ? TRV_OK
               : trv_fail_system(errno, "cannot write %s", partial->target);
}

void trv_partial_free(trv_partial *partial) {
    if (partial->descriptor >= 0) {
        remove_held(partial->path, partial->descriptor);
        close(partial->descriptor);
    }
    trv_free(partial->allocator, partial->target);
    trv_free(partial->allocator, partial->path);
    *partial = (trv_partial){.descriptor = -1};
}
