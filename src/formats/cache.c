// An entry is the file KIND-HASH.trivet-cache: its bytes, then a trailer that repeats the key and
// the size. The trailer comes last, so that a file that is cut off has none, and the bytes start on
// a page. In a checked entry, the trailer's hash goes on from the key's over the bytes. A file's
// time is that of its last use.
//
// Readers need no lock. Entries appear by rename, and a process that has mapped one keeps its bytes
// when another replaces or removes the file.
#include "formats/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/writer.h"

#define SUFFIX ".trivet-cache"

enum {
    STORE_VERSION = 1
};

typedef struct trailer {
    uint64_t size;
    uint64_t hash;
    uint32_t version;
    uint32_t store_version;
    char magic[8];
} trailer;

static trailer trailer_of(trv_cache_key key, uint64_t size) {
    return (trailer){size, key.hash, key.version, STORE_VERSION, "TRVCACH"};
}

static trv_cache_key with_checksum(trv_cache_key key, trv_string bytes) {
    key.hash = trv_hash(key.hash, bytes.data, bytes.size);
    return key;
}

// Consumes the status: the cache's failures only cost speed.
static bool succeeded(trv_status status) {
    trv_status_release(status);
    return status == TRV_OK;
}

// NULL if there is no cache, or no memory.
static char *path_of(trv_runtime *runtime, trv_cache_key key) {
    if (!runtime->cache_folder || !*runtime->cache_folder) {
        return NULL;
    }

    trv_writer path = {&runtime->allocator};
    trv_write_format(&path, "%s/%s-v%u-%016llx" SUFFIX, runtime->cache_folder, key.kind,
                     key.version, (unsigned long long)key.hash);
    return path.bytes.items;
}

static bool map_entry(trv_runtime *runtime, const char *path, trv_cache_key key, bool is_checked,
                      trv_cache_entry *out_entry) {
    trv_file *file = NULL;
    if (!succeeded(trv_file_open(&runtime->allocator, path, &file))) {
        return false;
    }

    size_t size = file->bytes.size - TRV_MIN(file->bytes.size, sizeof(trailer));
    trv_string bytes = {file->bytes.data, size};
    trailer expected = trailer_of(is_checked ? with_checksum(key, bytes) : key, size);
    if (!file->is_mapped || file->bytes.size < sizeof expected ||
        memcmp(file->bytes.data + size, &expected, sizeof expected) != 0) {
        trv_file_release(file);
        return false;
    }

#ifdef MADV_HUGEPAGE
    // What has to come from the disk is then read into huge pages, where the file system can.
    madvise((void *)file->bytes.data, size, MADV_HUGEPAGE);
#endif
    *out_entry = (trv_cache_entry){file, bytes};
    return true;
}

static bool find(trv_runtime *runtime, trv_cache_key key, bool is_checked,
                 trv_cache_entry *out_entry) {
    *out_entry = (trv_cache_entry){0};
    char *path = path_of(runtime, key);
    bool found = path && map_entry(runtime, path, key, is_checked, out_entry);
    if (found) {
        utimensat(AT_FDCWD, path, NULL, 0);
    }
    trv_free(&runtime->allocator, path);
    return found;
}

bool trv_cache_find(trv_runtime *runtime, trv_cache_key key, trv_cache_entry *out_entry) {
    return find(runtime, key, false, out_entry);
}

bool trv_cache_find_checked(trv_runtime *runtime, trv_cache_key key, trv_cache_entry *out_entry) {
    return find(runtime, key, true, out_entry);
}

typedef struct listed_entry {
    const char *name;
    uint64_t size;
    struct timespec used;
} listed_entry;

typedef TRV_ARRAY(listed_entry) entry_list;

static int compare_newest_first(const void *left, const void *right) {
    const struct timespec *a = &((const listed_entry *)left)->used;
    const struct timespec *b = &((const listed_entry *)right)->used;
    if (a->tv_sec != b->tv_sec) {
        return a->tv_sec < b->tv_sec ? 1 : -1;
    }
    return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

// Lists the entries, and removes abandoned partial ones. Files of other names are not the cache's.
static trv_status list_entries(const char *path, DIR *folder, const trv_allocator *allocator,
                               entry_list *entries) {
    for (struct dirent *item = readdir(folder); item; item = readdir(folder)) {
        trv_string name = trv_string_of(item->d_name);
        struct stat facts;
        if (!strstr(name.data, SUFFIX) || fstatat(dirfd(folder), name.data, &facts, 0) != 0) {
            continue;
        }

        if (trv_string_ends_with(name, SUFFIX)) {
            listed_entry entry = {trv_string_copy(allocator, name), facts.st_size, facts.st_mtim};
            TRV_TRY(TRV_ALLOCATED(entry.name));
            TRV_TRY(TRV_ARRAY_PUSH(allocator, entries, entry));
        } else if (trv_string_ends_with(name, TRV_PARTIAL_SUFFIX)) {
            const char *partial = trv_path_join(allocator, path, name.data);
            TRV_TRY(TRV_ALLOCATED(partial));
            trv_partial_remove_if_abandoned(partial);
        }
    }
    return TRV_OK;
}

// Removes the least recently used entries until the rest take at most `budget` bytes.
static void trim(trv_runtime *runtime, uint64_t budget) {
    DIR *folder = opendir(runtime->cache_folder);
    if (!folder) {
        return;
    }

    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    entry_list entries = {0};
    if (succeeded(list_entries(runtime->cache_folder, folder, &arena.allocator, &entries)) &&
        entries.count > 0) {
        qsort(entries.items, entries.count, sizeof *entries.items, compare_newest_first);
        uint64_t total = 0;
        for (size_t i = 0; i < entries.count; i++) {
            total += entries.items[i].size;
            if (total > budget) {
                unlinkat(dirfd(folder), entries.items[i].name, 0);
            }
        }
    }
    trv_arena_clear(&arena);
    closedir(folder);
}

static bool is_within_limit(const trv_runtime *runtime, uint64_t size) {
    return size <= runtime->cache_limit && sizeof(trailer) <= runtime->cache_limit - size;
}

static bool make_room(trv_runtime *runtime, uint64_t size) {
    if (!is_within_limit(runtime, size) ||
        !succeeded(trv_folder_create(&runtime->allocator, runtime->cache_folder))) {
        return false;
    }
    trim(runtime, runtime->cache_limit - size - sizeof(trailer));

    // Finding out now spares the caller from making the bytes twice, and the disk from filling up.
    struct statvfs disk;
    return statvfs(runtime->cache_folder, &disk) != 0 || disk.f_blocks == 0 ||
           size / TRV_MAX(disk.f_frsize, 1) < disk.f_bavail;
}

bool trv_cache_begin(trv_runtime *runtime, trv_cache_key key, uint64_t size,
                     trv_cache_writer *out_writer) {
    *out_writer = (trv_cache_writer){runtime, key, path_of(runtime, key)};
    if (out_writer->path && make_room(runtime, size) &&
        succeeded(
            trv_file_output_open(&runtime->allocator, out_writer->path, &out_writer->output))) {
        out_writer->output.skips_sync = true;
        return true;
    }

    trv_free(&runtime->allocator, out_writer->path);
    *out_writer = (trv_cache_writer){0};
    return false;
}

bool trv_cache_append(trv_cache_writer *writer, const void *data, size_t size) {
    static const char zeros[512];
    if (data && !writer->status) {
        writer->status = trv_file_output_write(&writer->output, data, size);
    }
    for (size_t done = 0; !data && !writer->status && done < size; done += sizeof zeros) {
        writer->status =
            trv_file_output_write(&writer->output, zeros, TRV_MIN(size - done, sizeof zeros));
    }
    return writer->status == TRV_OK;
}

void trv_cache_abandon(trv_cache_writer *writer) {
    trv_status reason = writer->status ? writer->status : trv_fail(TRV_CANCELLED, "abandoned");
    trv_status_release(trv_file_output_close(&writer->output, reason));
    trv_free(&writer->runtime->allocator, writer->path);
}

bool trv_cache_commit(trv_cache_writer *writer, trv_cache_entry *out_entry) {
    if (out_entry) {
        *out_entry = (trv_cache_entry){0};
    }
    trv_runtime *runtime = writer->runtime;
    trailer end = trailer_of(writer->key, writer->output.size);
    if (!is_within_limit(runtime, end.size) || !trv_cache_append(writer, &end, sizeof end)) {
        trv_cache_abandon(writer);
        return false;
    }

    // Again, since the size was an estimate and other processes may have added entries.
    trim(runtime, runtime->cache_limit - writer->output.size);
    bool stored = succeeded(trv_file_output_close(&writer->output, TRV_OK)) &&
                  (!out_entry || map_entry(runtime, writer->path, writer->key, false, out_entry));
    trv_free(&runtime->allocator, writer->path);
    return stored;
}

bool trv_cache_store_checked(trv_runtime *runtime, trv_cache_key key, trv_string bytes) {
    trv_cache_writer writer;
    if (!trv_cache_begin(runtime, key, bytes.size, &writer)) {
        return false;
    }
    writer.key = with_checksum(key, bytes);
    trv_cache_append(&writer, bytes.data, bytes.size);
    return trv_cache_commit(&writer, NULL);
}
