// quant_driver encode|decode TYPE IN OUT: converts a file of raw f32 to blocks, or the other way.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/file_output.h"
#include "tensor/quant.h"

static trv_status convert(bool is_encoding, trv_dtype dtype, trv_string in, const char *path) {
    size_t count = is_encoding ? in.size / sizeof(float)
                               : in.size / trv_dtype_size(dtype) * trv_dtypes[dtype].block_elements;
    size_t size = trv_dtype_bytes(is_encoding ? dtype : TRV_F32, count);
    void *out = malloc(size);
    TRV_TRY(TRV_ALLOCATED(out));

    if (is_encoding) {
        trv_quantize(dtype, out, (const float *)in.data, count);
    } else {
        trv_dequantize(dtype, out, in.data, count);
    }

    trv_status status = trv_file_write(&trv_system_allocator, path, (trv_string){out, size});
    free(out);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        return 2;
    }

    trv_file *file = NULL;
    trv_status status = trv_file_open(&trv_system_allocator, argv[3], &file);
    if (!status) {
        bool is_encoding = strcmp(argv[1], "encode") == 0;
        status = convert(is_encoding, trv_dtype_from_name(argv[2]), file->bytes, argv[4]);
        trv_file_release(file);
    }
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
    }
    return status != TRV_OK;
}
