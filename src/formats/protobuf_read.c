#include "formats/protobuf.h"

bool trv_protobuf_check(trv_protobuf_input *input, trv_status status) {
    if (input->error) {
        trv_status_release(status);
    } else {
        input->error = status;
    }
    return !input->error;
}

static bool fail_at(const trv_protobuf_reader *reader, const char *place, const char *fault) {
    return trv_protobuf_check(reader->input, trv_fail(TRV_INVALID_DATA, "byte %td: %s",
                                                      place - reader->input->bytes.data, fault));
}

static bool read_varint(trv_cursor *cursor, uint64_t *out_value) {
    *out_value = 0;
    for (size_t i = 0; i < 10 && i < trv_cursor_left(cursor); i++) {
        int byte = trv_cursor_peek(cursor, i);
        *out_value |= (uint64_t)(byte & 0x7F) << (7 * i);
        if (byte < 0x80) {
            cursor->at += i + 1;
            return true;
        }
    }
    return false;
}

static bool read_bits(trv_cursor *cursor, trv_wire_type type, uint64_t *out_bits) {
    *out_bits = 0;
    return type == TRV_WIRE_VARINT
               ? read_varint(cursor, out_bits)
               : trv_cursor_read(cursor, out_bits, type == TRV_WIRE_64_BITS ? 8 : 4);
}

static bool read_payload(trv_cursor *cursor, trv_wire_type type, trv_string *out_payload) {
    size_t start = cursor->at;
    uint64_t number = 0;
    if (type == TRV_WIRE_BYTES) {
        return read_varint(cursor, &number) && trv_cursor_take(cursor, number, out_payload);
    }

    bool fits = read_bits(cursor, type, &number);
    *out_payload = trv_string_slice(cursor->input, start, cursor->at);
    return fits;
}

bool trv_protobuf_next(trv_protobuf_reader *reader) {
    if (reader->input->error || trv_cursor_left(&reader->cursor) == 0) {
        return false;
    }

    const char *start = trv_cursor_rest(&reader->cursor).data;
    uint64_t key = 0;
    bool has_key = read_varint(&reader->cursor, &key);
    reader->field = (uint32_t)(key >> 3);
    reader->wire_type = (trv_wire_type)(key & 7);
    reader->payload.at = 0;
    bool is_known = reader->wire_type <= TRV_WIRE_BYTES || reader->wire_type == TRV_WIRE_32_BITS;
    if (has_key && (reader->field == 0 || key > UINT32_MAX || !is_known)) {
        return fail_at(reader, start, "expected the key of a field");
    }
    if (has_key && read_payload(&reader->cursor, reader->wire_type, &reader->payload.input)) {
        return true;
    }

    bool is_outermost = reader->cursor.input.size == reader->input->bytes.size;
    return fail_at(reader, start,
                   is_outermost ? "the file is cut off inside the field that starts here"
                                : "a field runs past the end of its message");
}

static bool has_wire_type(const trv_protobuf_reader *reader, trv_wire_type type) {
    return reader->wire_type == type ||
           fail_at(reader, reader->payload.input.data,
                   type == TRV_WIRE_BYTES ? "expected a string or a message, found a number"
                                          : "expected a number of another kind");
}

int64_t trv_protobuf_read_integer(trv_protobuf_reader *reader) {
    uint64_t value = 0;
    if (has_wire_type(reader, TRV_WIRE_VARINT)) {
        read_varint(&reader->payload, &value);
    }
    return (int64_t)value;
}

trv_string trv_protobuf_read_bytes(trv_protobuf_reader *reader) {
    return has_wire_type(reader, TRV_WIRE_BYTES) ? reader->payload.input : trv_string_of("");
}

trv_protobuf_reader trv_protobuf_read_message(trv_protobuf_reader *reader) {
    return (trv_protobuf_reader){reader->input, {trv_protobuf_read_bytes(reader)}};
}

bool trv_protobuf_read_number(trv_protobuf_reader *reader, trv_wire_type type, uint64_t *out_bits) {
    if (reader->input->error || trv_cursor_left(&reader->payload) == 0 ||
        (reader->wire_type != TRV_WIRE_BYTES && !has_wire_type(reader, type))) {
        return false;
    }
    return read_bits(&reader->payload, type, out_bits) ||
           fail_at(reader, reader->payload.input.data, "a packed list ends inside a number");
}
