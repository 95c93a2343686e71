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
    trv_writer text;
    size_t limit;
    bool has_more[TRV_MAX_LEVELS + 1]; // Whether the branch at each depth goes on below.
} printer;

static void print_numbers(printer *self, const int64_t *numbers, int count) {
    for (int i = 0; i < count; i++) {
        trv_write_format(&self->text, "%s%lld", i == 0 ? "[" : ",", (long long)numbers[i]);
    }
    trv_write_text(&self->text, "]");
}

static void print_indent(printer *self, int depth) {
    for (int i = 0; i < depth; i++) {
        trv_write_text(&self->text, self->has_more[i] ? "│  " : "   ");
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
        trv_write_text(&self->text, self->has_more[depth] ? "├─ " : "└─ ");
        print_numbers(self, index, fiber.level->axes);
        trv_write_text(&self->text, ": ");
        print_fiber(self, child, depth + 1);
    }

    if (end < span.end) {
        print_indent(self, depth);
        trv_write_format(&self->text, "⋮ %zu more\n", span.end - end);
    }
}

static void print_fiber(printer *self, trv_fiber fiber, int depth) {
    const trv_level *level = fiber.level;
    if (!level->child) {
        trv_write_format(&self->text, "%s\n",
                         trv_datum_text(level->dtype, trv_leaf_value(fiber)).text);
    } else if (level->kind != TRV_LEVEL_SHARD) {
        trv_write_format(&self->text, "%s ", trv_level_kind_name(level->kind));
        print_numbers(self, level->dims, level->axes);
        trv_write_text(&self->text, "\n");
        print_children(self, fiber, depth);
    } else if (trv_shard_fiber(level, fiber.position).level) {
        trv_write_format(&self->text, "Shard(%zu) -> ", trv_shard_owner(level, fiber.position));
        print_fiber(self, trv_shard_fiber(level, fiber.position), depth);
    } else {
        trv_write_format(&self->text, "Shard -> %s\n",
                         trv_datum_text(level->dtype, level->fill).text);
    }
}

trv_status trv_sparse_print(const trv_tensor *tensor, size_t limit, trv_tensor **out_text) {
    TRV_REQUIRE_ARGUMENT(out_text);
    *out_text = NULL;
    TRV_REQUIRE_ARGUMENT(tensor);

    printer self = {{&tensor->runtime->allocator}, limit};
    const trv_sparse *sparse = trv_sparse_of(tensor);
    trv_write_text(&self.text, TRV_SHOW_TYPE(&tensor->type));
    if (sparse && sparse->is_frozen) {
        trv_write_text(&self.text, sparse->is_column_major ? ", by columns\n└─ " : "\n└─ ");
        print_fiber(&self, (trv_fiber){sparse->root, 0}, 1);
    } else {
        trv_write_text(&self.text, sparse ? ", thawed\n" : "\n");
    }

    return trv_tensor_from_writer(tensor->runtime, &self.text, out_text);
}
