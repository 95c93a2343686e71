// The only file of the command that looks inside the library, to share its JSON reader.
#include "json.h"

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
