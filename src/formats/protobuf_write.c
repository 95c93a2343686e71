// Writes Protocol Buffers. A nested message's length is put before it once it is known.
#include "formats/protobuf.h"

enum {
    WIRE_VARINT = 0,
    WIRE_LENGTH = 2,
    LONGEST_VARINT = 10,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2,
};

// Seven bits a byte, the lowest first. The top bit says that more follow.
static size_t encode_varint(uint64_t value, uint8_t *bytes) {
    size_t size = 0;
    for (; value >= 0x80; value >>= 7) {
        bytes[size++] = (uint8_t)(value | 0x80);
    }
    bytes[size] = (uint8_t)value;
    return size + 1;
}

void trv_protobuf_write_varint(trv_writer *writer, uint64_t value) {
    uint8_t bytes[LONGEST_VARINT];
    trv_write(writer, bytes, encode_varint(value, bytes));
}

static void write_key(trv_writer *writer, uint32_t field, unsigned wire_type) {
    trv_protobuf_write_varint(writer, (uint64_t)field << 3 | wire_type);
}

void trv_protobuf_write_integer(trv_writer *writer, uint32_t field, int64_t value) {
    write_key(writer, field, WIRE_VARINT);
    trv_protobuf_write_varint(writer, (uint64_t)value);
}

void trv_protobuf_write_bytes(trv_writer *writer, uint32_t field, const void *data, size_t size) {
    write_key(writer, field, WIRE_LENGTH);
    trv_protobuf_write_varint(writer, size);
    trv_write(writer, data, size);
}

void trv_protobuf_write_text(trv_writer *writer, uint32_t field, const char *text) {
    trv_protobuf_write_bytes(writer, field, text, strlen(text));
}

size_t trv_protobuf_begin(trv_writer *writer, uint32_t field) {
    write_key(writer, field, WIRE_LENGTH);
    return writer->bytes.count;
}

void trv_protobuf_end(trv_writer *writer, size_t begun) {
    size_t size = writer->bytes.count - begun;
    uint8_t length[LONGEST_VARINT];
    size_t length_size = encode_varint(size, length);

    trv_write(writer, length, length_size);
    if (!writer->failed) {
        char *payload = writer->bytes.items + begun;
        memmove(payload + length_size, payload, size);
        memcpy(payload, length, length_size);
    }
}

trv_protobuf_entry trv_protobuf_begin_entry(trv_writer *writer, uint32_t field, const char *key) {
    size_t entry = trv_protobuf_begin(writer, field);
    trv_protobuf_write_text(writer, ENTRY_KEY, key);
    return (trv_protobuf_entry){entry, trv_protobuf_begin(writer, ENTRY_VALUE)};
}

void trv_protobuf_end_entry(trv_writer *writer, trv_protobuf_entry begun) {
    trv_protobuf_end(writer, begun.value);
    trv_protobuf_end(writer, begun.entry);
}
