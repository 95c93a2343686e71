// The wire format of Protocol Buffers: a message is a run of fields, each a key and a payload.
//
//     | varint: field number << 3 | wire type | a varint, or a varint length and so many bytes |
#ifndef TRV_FORMATS_PROTOBUF_H
#define TRV_FORMATS_PROTOBUF_H

#include "base/cursor.h"
#include "base/writer.h"

// ---- Reading ----

typedef enum trv_wire_type {
    TRV_WIRE_VARINT = 0,
    TRV_WIRE_64_BITS = 1,
    TRV_WIRE_BYTES = 2,
    TRV_WIRE_32_BITS = 5,
} trv_wire_type;

// What the readers of one input share. After the first error they find no more fields, so a parser
// checks once, at its end.
typedef struct trv_protobuf_input {
    trv_string bytes;
    trv_status error;
} trv_protobuf_input;

// A place in a message. Start with `{input, {message}}`, where the message lies in the input.
typedef struct trv_protobuf_reader {
    trv_protobuf_input *input;
    trv_cursor cursor;

    // The field that was last found.
    uint32_t field;
    trv_wire_type wire_type;
    trv_cursor payload;
} trv_protobuf_reader;

// Consumes `status`, keeping it if it is the first error. True if there has been none.
bool trv_protobuf_check(trv_protobuf_input *input, trv_status status);

// Moves to the next field. False at the end of the message.
bool trv_protobuf_next(trv_protobuf_reader *reader);

// The field's value, or nothing if it has another wire type, which is an error.
int64_t trv_protobuf_read_integer(trv_protobuf_reader *reader);
trv_string trv_protobuf_read_bytes(trv_protobuf_reader *reader);
trv_protobuf_reader trv_protobuf_read_message(trv_protobuf_reader *reader);

// The field's next number, whether it holds one or a packed list. False when there are no more.
bool trv_protobuf_read_number(trv_protobuf_reader *reader, trv_wire_type type, uint64_t *out_bits);

// ---- Writing ----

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
