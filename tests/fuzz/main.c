// The entry points for libFuzzer, and the harness around the targets.
#include <ftw.h>
#include <malloc.h>
#include <sanitizer/asan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/utf8.h"
#include "fuzz/fuzz.h"

enum {
    LONGEST_NAME = 60,
};

trv_runtime *fuzz_runtime;
trv_session *fuzz_session;
bool fuzz_ignores_checksums;
size_t fuzz_memory_cap = 192 << 20;

static void (*target)(trv_string input);
static const char *folder;
static atomic_size_t bytes_held;

void insist(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "expected that %s\n", what);
        abort();
    }
}

bool succeeds(trv_status status) {
    trv_string message = trv_string_of(trv_status_message(status));
    insist(message.size > 0 && trv_utf8_valid_size(message) == message.size,
           "an error has a message in UTF-8");
    if (status && getenv("TRIVET_FUZZ_VERBOSE")) {
        fprintf(stderr, "refused: %s\n", trv_status_message(status));
    }
    trv_status_release(status);
    return !status;
}

static void *allocate_under_cap(void *user, size_t size, size_t alignment) {
    (void)user;
    void *memory = NULL;
    if (size > fuzz_memory_cap - TRV_MIN(bytes_held, fuzz_memory_cap) ||
        posix_memalign(&memory, TRV_MAX(alignment, sizeof(void *)), size) != 0) {
        return NULL;
    }
    bytes_held += malloc_usable_size(memory);
    return memory;
}

static void free_under_cap(void *user, void *memory) {
    (void)user;
    bytes_held -= malloc_usable_size(memory);
    free(memory);
}

// The linker puts these three in the place of their namesakes.
// NOLINTBEGIN(bugprone-reserved-identifier)
void *__real_mmap(void *address, size_t size, int access, int flags, int file, off_t offset);
void *__wrap_mmap(void *address, size_t size, int access, int flags, int file, off_t offset);
int __real_munmap(void *address, size_t size);
int __wrap_munmap(void *address, size_t size);
uint64_t __real_trv_hash(uint64_t seed, const void *data, size_t size);
uint64_t __wrap_trv_hash(uint64_t seed, const void *data, size_t size);

static size_t page_slack(size_t size) {
    return trv_round_up(size, (size_t)getpagesize()) - size;
}

// Reading past the end of a mapped file would otherwise go unseen, as far as its page goes.
void *__wrap_mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
    char *memory = __real_mmap(address, size, access, flags, file, offset);
    if (memory != MAP_FAILED && file >= 0) {
        ASAN_POISON_MEMORY_REGION(memory + size, page_slack(size));
    }
    return memory;
}

int __wrap_munmap(void *address, size_t size) {
    ASAN_UNPOISON_MEMORY_REGION((char *)address + size, page_slack(size));
    return __real_munmap(address, size);
}

uint64_t __wrap_trv_hash(uint64_t seed, const void *data, size_t size) {
    uint64_t hash = __real_trv_hash(seed, data, size);
    return fuzz_ignores_checksums ? 0 : hash;
}
// NOLINTEND(bugprone-reserved-identifier)

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)kind;
    return place->level > 0 ? remove(path) : 0;
}

static void write_file(const char *path, trv_string bytes) {
    FILE *file = fopen(path, "wb");
    if (file) {
        fwrite(bytes.data, 1, bytes.size, file);
        fclose(file);
    }
}

static const char *add_file(trv_string name, trv_string bytes) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%.*s", folder, (int)name.size, name.data);
    char *slash = strrchr(path, '/');
    *slash = '\0';
    mkdir(path, 0700);
    *slash = '/';

    write_file(path, bytes);
    return path;
}

const char *write_input(const char *name, trv_string bytes) {
    return add_file(trv_string_of(name), bytes);
}

static bool stays_inside(trv_string name) {
    return name.size <= LONGEST_NAME && !memmem(name.data, name.size, "..", 2);
}

const char *write_bundle(trv_string bundle) {
    static const char marker[] = "\n@@@ ";
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);

    const char *end = bundle.data + bundle.size;
    const char *next = memmem(bundle.data, bundle.size, marker, sizeof marker - 1);
    while (next) {
        const char *name = next + sizeof marker - 1;
        const char *line_end = memchr(name, '\n', (size_t)(end - name));
        if (!line_end) {
            break;
        }

        const char *start = line_end + 1;
        next = memmem(start, (size_t)(end - start), marker, sizeof marker - 1);
        if (stays_inside((trv_string){name, (size_t)(line_end - name)})) {
            add_file((trv_string){name, (size_t)(line_end - name)},
                     (trv_string){start, (size_t)((next ? next : end) - start)});
        }
    }
    return folder;
}

void write_patched(const char *path, trv_string original, trv_string patch) {
    char *bytes = malloc(original.size);
    insist(bytes, "there is memory for a copy");
    memcpy(bytes, original.data, original.size);

    const uint8_t *next = (const uint8_t *)patch.data;
    for (size_t i = 0; i < patch.size / 4; i++, next += 4) {
        bytes[(size_t)(next[0] | next[1] << 8 | next[2] << 16) % original.size] = (char)next[3];
    }
    size_t cut = patch.size % 4 == 2 ? (size_t)(next[0] | next[1] << 8) % original.size : 0;

    unlink(path);
    write_file(path, (trv_string){bytes, original.size - cut});
    free(bytes);
}

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count;
    (void)arguments;
    const char *wanted = getenv("TRIVET_FUZZ_TARGET");
#define X(name) target = wanted && strcmp(wanted, #name) == 0 ? fuzz_##name : target;
    FUZZ_TARGETS(X)
#undef X
    insist(target, "TRIVET_FUZZ_TARGET names a target");

    folder = temporary_path("input");
    mkdir(folder, 0700);
    trv_runtime_options options = {sizeof options, 1,
                                   &(trv_allocator){allocate_under_cap, free_under_cap}};
    insist(succeeds(trv_runtime_create(&options, &fuzz_runtime)) &&
               succeeds(trv_session_open(fuzz_runtime, NULL, &fuzz_session)),
           "a session opens");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target((trv_string){(const char *)data, size});
    return 0;
}
