// Draws a sparse tensor's tree:
//
//     sparse f32[3,4]
//     └─ Dense [3]
//        ├─ [0]: Shard(1) -> SparseList [4]
//        │  └─ [2]: 1.5
//        ├─ [1]: Shard -> 0
//        ⋮ 1 more
#include "base/arithmetic.h"
#include "sparse/sparse.h"

typedef struct printer {
    char *buffer;
    size_t size;
    size_t length;
    size_t limit;
    bool has_more[TRV_MAX_LEVELS + 1]; // Whether the branch at each depth goes on below.
} printer;

static TRV_FORMAT(2, 3) void print(printer *self, const char *format, ...) {
    bool has_room = self->length < self->size;
    va_list arguments;
    va_start(arguments, format);
    self->length += trv_format_list(has_room ? self->buffer + self->length : NULL,
                                    has_room ? self->size - self->length : 0, format, arguments);
    va_end(arguments);
}

static void print_numbers(printer *self, const int64_t *numbers, int count) {
    for (int i = 0; i < count; i++) {
        print(self, "%s%lld", i == 0 ? "[" : ",", (long long)numbers[i]);
    }
    print(self, "]");
}

static void print_indent(printer *self, int depth) {
    for (int i = 0; i < depth; i++) {
        print(self, "%s", self->has_more[i] ? "│  " : "   ");
    }
}

static void print_fiber(printer *self, trv_fiber fiber, int depth);

static void print_children(printer *self, trv_fiber fiber, int depth) {
    const trv_level_interface *interface = trv_level_interface_of(fiber.level);
    trv_range span = interface->entries(fiber);
    size_t end = span.start + TRV_MIN(span.end - span.start, self->limit);
    for (size_t entry = span.start; entry < end; entry++) {
        int64_t index[TRV_MAX_RANK];
        trv_fiber child = interface->child(fiber, entry, index);
        self->has_more[depth] = entry + 1 < span.end;

        print_indent(self, depth);
        print(self, "%s", self->has_more[depth] ? "├─ " : "└─ ");
        print_numbers(self, index, fiber.level->axes);
        print(self, ": ");
        print_fiber(self, child, depth + 1);
    }

    if (end < span.end) {
        print_indent(self, depth);
        print(self, "⋮ %zu more\n", span.end - end);
    }
}

static void print_fiber(printer *self, trv_fiber fiber, int depth) {
    const trv_level *level = fiber.level;
    if (!level->child) {
        print(self, "%s\n", trv_datum_text(level->dtype, trv_leaf_value(fiber)).text);
    } else if (level->kind != TRV_LEVEL_SHARD) {
        print(self, "%s ", trv_level_kind_name(level->kind));
        print_numbers(self, level->dims, level->axes);
        print(self, "\n");
        print_children(self, fiber, depth);
    } else if (trv_shard_fiber(level, fiber.position).level) {
        print(self, "Shard(%zu) -> ", trv_shard_owner(level, fiber.position));
        print_fiber(self, trv_shard_fiber(level, fiber.position), depth);
    } else {
        print(self, "Shard -> %s\n", trv_datum_text(level->dtype, level->fill).text);
    }
}

size_t trv_sparse_print(const trv_tensor *tensor, size_t limit, char *buffer, size_t size) {
    printer self = {buffer, buffer ? size : 0, 0, limit};
    const trv_sparse *sparse = tensor ? trv_sparse_of(tensor) : NULL;
    print(&self, "%s", tensor ? TRV_SHOW_TYPE(&tensor->type) : "NULL");
    if (!sparse || !sparse->is_frozen) {
        print(&self, "%s\n", sparse ? ", thawed" : "");
        return self.length;
    }

    print(&self, "%s\n└─ ", sparse->is_column_major ? ", by columns" : "");
    print_fiber(&self, (trv_fiber){sparse->root, 0}, 1);
    return self.length;
}
