// The structs of DLPack's binary interface, before version 1 and from it on.
#ifndef TRIVET_PYTHON_DLPACK_H
#define TRIVET_PYTHON_DLPACK_H

#include <stdint.h>

enum {
    DL_DEVICE_CPU = 1,
    DL_DEVICE_PINNED = 3, // Host memory that CUDA knows of.
};

enum {
    DL_INT = 0,
    DL_UINT = 1,
    DL_FLOAT = 2,
    DL_BFLOAT = 4,
    DL_BOOL = 6,
};

enum {
    DL_READ_ONLY = 1,
    DL_IS_COPY = 2,
};

typedef struct dl_element {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
} dl_element;

typedef struct dl_tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t rank;
    dl_element element;
    int64_t *dims;
    int64_t *strides; // In elements. NULL means row-major.
    uint64_t byte_offset;
} dl_tensor;

// A capsule holds one of the next two. Its consumer renames it, and calls `deleter` when done.
#define DL_PLAIN_NAME "dltensor"
#define DL_VERSIONED_NAME "dltensor_versioned"

typedef struct dl_plain {
    dl_tensor tensor;
    void *owner;
    void (*deleter)(struct dl_plain *self);
} dl_plain;

typedef struct dl_versioned {
    uint32_t major;
    uint32_t minor;
    void *owner;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

#endif
