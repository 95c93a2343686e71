// Looks inside the library, to share its JSON reader.
#include "json.h"

#include <stdlib.h>

#include "formats/json.h"
#include "report.h"

static void *allocate_kept(void *user, size_t size, size_t alignment) {
    (void)user;
    char *memory = keep(allocate(size + alignment, 1));
    return memory + (-(uintptr_t)memory & (alignment - 1));
}

static void leave_kept(void *user, void *memory) {
    (void)user;
    (void)memory;
}

static const trv_allocator kept_allocator = {allocate_kept, leave_kept};

trv_status json_parse(const char *text, size_t size, json_value *out_root) {
    trv_arena arena;
    trv_arena_init(&arena, &kept_allocator);
    return trv_json_parse(&arena, (trv_string){text, size}, out_root);
}

trv_status json_open(text_view text, json_document **out_document, json_value *out_root) {
    *out_document = try_allocate(1, sizeof **out_document);
    if (!*out_document) {
        return trv_out_of_memory();
    }

    trv_arena_init(*out_document, &trv_system_allocator);
    trv_status status = trv_json_parse(*out_document, (trv_string){text.data, text.size}, out_root);
    if (trv_status_code(status) == TRV_OUT_OF_MEMORY) {
        report_shortage();
    }
    return status;
}

void json_close(json_document *document) {
    if (document) {
        trv_arena_clear(document);
        free(document);
    }
}

bool json_is_null(json_value value) {
    return trv_json_kind_of(value) == TRV_JSON_NULL;
}

bool json_is_boolean(json_value value) {
    return trv_json_kind_of(value) == TRV_JSON_BOOL;
}

bool json_is_number(json_value value) {
    return trv_json_kind_of(value) == TRV_JSON_NUMBER;
}

bool json_is_string(json_value value) {
    return trv_json_kind_of(value) == TRV_JSON_STRING;
}

bool json_is_array(json_value value) {
    return trv_json_kind_of(value) == TRV_JSON_ARRAY;
}

bool json_is_object(json_value value) {
    return trv_json_kind_of(value) == TRV_JSON_OBJECT;
}

json_value json_member(json_value object, const char *key) {
    return trv_json_find(object, key);
}

size_t json_count(json_value value) {
    return trv_json_item_count(value) + trv_json_member_count(value);
}

json_value json_at(json_value value, size_t index) {
    if (index >= json_count(value)) {
        return NULL;
    }
    return json_is_array(value) ? &value->items[index] : &value->members[index].value;
}

text_view json_key_at(json_value object, size_t index) {
    if (index >= trv_json_member_count(object)) {
        return view_of("");
    }
    return (text_view){object->members[index].key.data, object->members[index].key.size};
}

const char *json_kind_name(json_value value) {
    return trv_json_kind_name(trv_json_kind_of(value));
}

bool json_is_true(json_value value) {
    return json_is_boolean(value) && value->boolean;
}

static bool succeeds(trv_status status) {
    trv_status_release(status);
    return !status;
}

bool json_to_integer(json_value value, int64_t *out_integer) {
    return succeeds(trv_json_to_i64(value, out_integer));
}

bool json_to_real(json_value value, double *out_real) {
    return succeeds(trv_json_to_f64(value, out_real));
}

text_view json_view(json_value value) {
    trv_string text = trv_json_text(value);
    return (text_view){text.data, text.size};
}

const char *json_text(json_value value) {
    trv_json_kind kind = trv_json_kind_of(value);
    trv_string text = trv_json_text(value);
    if ((kind != TRV_JSON_STRING && kind != TRV_JSON_NUMBER) || memchr(text.data, 0, text.size)) {
        return NULL;
    }
    return trv_string_copy(&kept_allocator, text);
}

const char *json_source(json_value value) {
    trv_writer writer = {&kept_allocator};
    trv_json_write(&writer, value);
    return trv_writer_string(&writer).data;
}

const char *json_quote(const char *text, size_t size) {
    trv_writer writer = {&kept_allocator};
    trv_json_quote(&writer, (trv_string){text, size}, false);
    return trv_writer_string(&writer).data;
}

static void move_text(buffer *to, trv_writer *writer) {
    if (writer->failed) {
        report_shortage();
    } else {
        append_bytes(to, writer->bytes.items, writer->bytes.count);
    }
    trv_writer_free(writer);
}

void append_json(buffer *to, json_value value) {
    trv_writer writer = {&trv_system_allocator};
    trv_json_write(&writer, value);
    move_text(to, &writer);
}

void append_quoted(buffer *to, text_view text) {
    trv_writer writer = {&trv_system_allocator};
    trv_json_quote(&writer, (trv_string){text.data, text.size}, false);
    move_text(to, &writer);
}
