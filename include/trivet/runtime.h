// A runtime owns what a process shares between its models: the allocator, the thread pool and the
// cache folder. Every other object is made from one and keeps it alive.
//
// A runtime may be used from several threads at once. They take its pool in turn.
#ifndef TRIVET_RUNTIME_H
#define TRIVET_RUNTIME_H

#include <trivet/status.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_runtime trv_runtime;

// `allocate` returns NULL on failure. The size is never 0, and the alignment is a power of two up
// to 64. Both functions may be called from any thread.
typedef struct trv_allocator {
    void *(*allocate)(void *user, size_t size, size_t alignment);
    void (*free)(void *user, void *memory);
    void *user;
} trv_allocator;

typedef struct trv_runtime_options {
    size_t size;

    // Threads that compute, the caller's included. 0 means as many as the process's affinity and
    // its cgroup's quota allow.
    size_t thread_count;

    // Copied. NULL means the C library's allocator.
    const trv_allocator *allocator;

    // Where packed weights and tokenizer tables are kept between processes, and how many bytes
    // they may take. With no folder, the library writes no cache.
    const char *cache_folder;
    uint64_t cache_limit;

    // The kernel tier: "portable", "avx2", "avx_vnni", "avx512" or "neon". NULL means the
    // environment's TRIVET_ISA or, without it, the best that the processor runs.
    const char *isa;
} trv_runtime_options;

TRV_API void trv_runtime_options_init_sized(trv_runtime_options *options, size_t size);
#define trv_runtime_options_init(options) \
    trv_runtime_options_init_sized(options, sizeof(trv_runtime_options))

TRV_API TRV_MUST_USE trv_status trv_runtime_create(const trv_runtime_options *options,
                                                   trv_runtime **out_runtime);
TRV_API trv_runtime *trv_runtime_retain(trv_runtime *runtime);
TRV_API void trv_runtime_release(trv_runtime *runtime);

TRV_API size_t trv_runtime_thread_count(const trv_runtime *runtime);

// The name of the kernel tier in use.
TRV_API const char *trv_runtime_isa(const trv_runtime *runtime);

// The version of the library that is linked, where TRV_VERSION is that of the headers.
TRV_API const char *trv_version(void);

TRV_END_DECLARATIONS

#endif
