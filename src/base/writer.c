#include "base/writer.h"

#include "base/arithmetic.h"
#include "base/number.h"

// Counts `size` more bytes and gives their place, or NULL.
static char *extend(trv_writer *writer, size_t size) {
    size_t wanted = 0;
    if (writer->failed || !TRV_CHECKED_ADD(writer->bytes.count + 1, size, &wanted) ||
        TRV_ARRAY_RESERVE(writer->allocator, &writer->bytes, wanted)) {
        writer->failed = true;
        return NULL;
    }

    char *place = writer->bytes.items + writer->bytes.count;
    writer->bytes.count += size;
    place[size] = '\0';
    return place;
}

void trv_write(trv_writer *writer, const void *data, size_t size) {
    char *place = extend(writer, size);
    if (place && size > 0) {
        memcpy(place, data, size);
    }
}

void trv_write_text(trv_writer *writer, const char *text) {
    trv_write(writer, text, strlen(text));
}

void trv_write_string(trv_writer *writer, trv_string string) {
    trv_write(writer, string.data, string.size);
}

void trv_write_byte(trv_writer *writer, int byte) {
    trv_write(writer, &(unsigned char){(unsigned char)byte}, 1);
}

void trv_write_format(trv_writer *writer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = trv_format_list(NULL, 0, format, arguments);
    va_end(arguments);

    char *place = extend(writer, size);
    if (place) {
        va_start(arguments, format);
        trv_format_list(place, size + 1, format, arguments);
        va_end(arguments);
    }
}

void trv_writer_truncate(trv_writer *writer, size_t size) {
    if (size < writer->bytes.count) {
        writer->bytes.count = size;
        writer->bytes.items[size] = '\0';
    }
}

trv_string trv_writer_string(const trv_writer *writer) {
    return (trv_string){writer->bytes.items ? writer->bytes.items : "", writer->bytes.count};
}

trv_status trv_writer_status(const trv_writer *writer) {
    return writer->failed ? trv_out_of_memory() : TRV_OK;
}

void trv_writer_free(trv_writer *writer) {
    trv_free(writer->allocator, writer->bytes.items);
    *writer = (trv_writer){writer->allocator};
}
