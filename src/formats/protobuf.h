// The wire format of Protocol Buffers: a message is a run of fields, each a key and a payload.
//
//     | varint: field number << 3 | wire type | a varint, or a varint length and so many bytes |
#ifndef TRV_FORMATS_PROTOBUF_H
#define TRV_FORMATS_PROTOBUF_H

#include "base/writer.h"

// A varint with no key, as in a packed list. A negative number is passed with its sign extended.
void trv_protobuf_write_varint(trv_writer *writer, uint64_t value);

// A field that is an integer, a bool or an enum.
void trv_protobuf_write_integer(trv_writer *writer, uint32_t field, int64_t value);

void trv_protobuf_write_bytes(trv_writer *writer, uint32_t field, const void *data, size_t size);
void trv_protobuf_write_text(trv_writer *writer, uint32_t field, const char *text);

// What is written between these two is one field: a message or a packed list. They nest.
size_t trv_protobuf_begin(trv_writer *writer, uint32_t field);
void trv_protobuf_end(trv_writer *writer, size_t begun);

// An entry of a map from strings to messages. Gives the entry and its value, which is left open.
typedef struct trv_protobuf_entry {
    size_t entry;
    size_t value;
} trv_protobuf_entry;

trv_protobuf_entry trv_protobuf_begin_entry(trv_writer *writer, uint32_t field, const char *key);
void trv_protobuf_end_entry(trv_writer *writer, trv_protobuf_entry begun);

#endif
