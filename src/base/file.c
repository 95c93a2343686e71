#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/writer.h"

static trv_status read_stream(trv_file *file, int descriptor) {
    trv_writer contents = {&file->allocator};
    trv_write_text(&contents, "");

    char chunk[4096];
    ssize_t size = 0;
    while (!contents.failed && (size = read(descriptor, chunk, sizeof chunk)) != 0) {
        if (size > 0) {
            trv_write(&contents, chunk, size);
        } else if (errno != EINTR) {
            break;
        }
    }

    file->bytes = (trv_string){contents.bytes.items, contents.bytes.count};
    return size < 0 ? trv_fail_system(errno, "cannot read %s", file->path)
                    : trv_writer_status(&contents);
}

static trv_status load(trv_file *file, int descriptor) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0) {
        return trv_fail_system(errno, "cannot read %s", file->path);
    }
    file->modified = facts.st_mtim.tv_sec * INT64_C(1000000000) + facts.st_mtim.tv_nsec;

    // Files under /proc give their size as 0, and those under /sys refuse to be mapped.
    if (S_ISREG(facts.st_mode) && facts.st_size > 0) {
        void *start = mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (start != MAP_FAILED) {
            file->bytes = (trv_string){start, facts.st_size};
            file->is_mapped = true;
            return TRV_OK;
        }
        if (errno != ENODEV) {
            return trv_fail_system(errno, "cannot map %s", file->path);
        }
    }
    return read_stream(file, descriptor);
}

static trv_status open_and_load(trv_file *file, const char *path) {
    file->path = trv_string_copy(&file->allocator, trv_string_of(path));
    TRV_TRY(TRV_ALLOCATED(file->path));

    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return trv_fail_system(errno, "cannot open %s", path);
    }
    trv_status status = load(file, descriptor);
    close(descriptor);
    TRV_TRY(status);

    TRV_REQUIRE(
        file->bytes.size > 1024 || !trv_string_starts_with(file->bytes, "version https://git-lfs."),
        TRV_INVALID_DATA, "%s is a Git LFS pointer, not the file itself: run `git lfs pull`", path);
    return TRV_OK;
}

trv_status trv_file_open(const trv_allocator *allocator, const char *path, trv_file **out_file) {
    *out_file = NULL;
    trv_file *file = NULL;
    TRV_TRY(TRV_NEW(allocator, file, 1));
    file->allocator = *allocator;

    trv_status status = open_and_load(file, path);
    if (status) {
        trv_file_release(file);
        return status;
    }

    *out_file = file;
    return TRV_OK;
}

trv_file *trv_file_retain(trv_file *file) {
    trv_refcount_retain(&file->references);
    return file;
}

void trv_file_release(void *file) {
    trv_file *self = file;
    if (!self || !trv_refcount_release(&self->references)) {
        return;
    }

    trv_allocator allocator = self->allocator;
    if (self->is_mapped) {
        munmap((void *)self->bytes.data, self->bytes.size);
    } else {
        trv_free(&allocator, self->bytes.data);
    }
    trv_free(&allocator, self->path);
    trv_free(&allocator, self);
}

void trv_file_evict(const trv_file *file, const void *start, size_t size) {
    // Whole pages go, neighbours' bytes too: the mapping is read-only, so nothing is lost.
    if (file->is_mapped && size > 0) {
        size_t lead = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
        madvise((char *)start - lead, size + lead, MADV_DONTNEED);
    }
}

bool trv_path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool trv_path_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

char *trv_path_join(const trv_allocator *allocator, const char *folder, const char *name) {
    trv_writer path = {allocator};
    bool has_slash = trv_string_ends_with(trv_string_of(folder), "/");
    trv_write_format(&path, "%s%s%s", folder, has_slash ? "" : "/", name);
    return path.bytes.items;
}

trv_status trv_folder_create(const trv_allocator *allocator, const char *path) {
    size_t length = strlen(path);
    char *parent = trv_string_copy(allocator, trv_string_of(path));
    trv_status status = TRV_ALLOCATED(parent);

    for (size_t end = 1; end <= length && !status; end++) {
        if (end == length || path[end] == '/') {
            parent[end] = '\0';
            int error = mkdir(parent, 0777) == 0 ? 0 : errno;
            if (error && !trv_path_is_folder(parent)) {
                status = trv_fail_system(error, "cannot create the folder %s", parent);
            }
            parent[end] = path[end];
        }
    }
    trv_free(allocator, parent);
    return status;
}
