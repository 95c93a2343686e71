// Sorts and top-k. Each row's order is found first, as a list of items, and then applied to every
// operand. An item holds 32 bits of a key above the place of its element.
//
// Keys go through a stable radix sort, least significant first. A comparator goes through Batcher's
// bitonic network, whose comparisons within a stage are independent and so fill its lanes.
#include "backends/cpu/combiner.h"
#include "backends/cpu/lowering.h"
#include "base/arithmetic.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"

enum {
    TASK_ELEMENTS = 4096,
    LONGEST_INSERTION_SORT = 48,
    CANDIDATE_BLOCK = 256,
};

typedef uint64_t item;

// Dense, with the sorted axis last.
typedef struct operand {
    trv_dtype dtype;
    trv_address input;
    trv_address output;
} operand;

typedef struct sort_step {
    operand *operands;
    size_t operand_count;
    size_t key_count;
    bool descending;
    trv_lanes comparator;

    size_t rows;
    size_t task_rows;
    size_t length;
    size_t kept;       // The length of the outputs' rows.
    bool gives_places; // As top-k does.
    trv_address places;
} sort_step;

static const char *row_of(const sort_step *self, const trv_frame *frame, size_t index, size_t row) {
    const operand *value = &self->operands[index];
    return (const char *)trv_frame_at(frame, value->input) +
           row * self->length * trv_dtype_size(value->dtype);
}

#define PERMUTE(type)                                               \
    for (size_t i = 0; i < count; i++) {                            \
        ((type *)to)[i] = ((const type *)from)[(uint32_t)items[i]]; \
    }

static void permute(void *to, const void *from, const item *items, size_t count, size_t size) {
    if (size == 4) {
        PERMUTE(uint32_t)
    } else if (size == 8) {
        PERMUTE(uint64_t)
    } else if (size == 2) {
        PERMUTE(uint16_t)
    } else {
        PERMUTE(uint8_t)
    }
}

static void write_row(const sort_step *self, const trv_frame *frame, size_t row,
                      const item *items) {
    for (size_t i = 0; i < self->operand_count; i++) {
        size_t size = trv_dtype_size(self->operands[i].dtype);
        char *to = (char *)trv_frame_at(frame, self->operands[i].output) + row * self->kept * size;
        permute(to, row_of(self, frame, i, row), items, self->kept, size);
    }
    for (size_t i = 0; self->gives_places && i < self->kept; i++) {
        ((uint32_t *)trv_frame_at(frame, self->places))[row * self->kept + i] = (uint32_t)items[i];
    }
}

static void number_items(item *items, size_t first, size_t count) {
    for (size_t i = 0; i < count; i++) {
        items[i] = first + i;
    }
}

// Unsigned order is the element's once the sign is flipped, and a negative float's other bits too.
#define LOAD_KEYS(type)                                               \
    for (size_t i = 0; i < count; i++) {                              \
        type bits = ((const type *)row)[(uint32_t)items[i]];          \
        type negative = (type)(0 - (bits >> (8 * sizeof(type) - 1))); \
        type key = (type)(bits ^ flipped ^ (negative & magnitude));   \
        items[i] = (uint64_t)key >> shift << 32 | (uint32_t)items[i]; \
    }

// Gives each item the 32 bits of its key from `shift` on.
static void load_keys(item *items, size_t count, const void *row, trv_dtype dtype, bool descending,
                      int shift) {
    size_t size = trv_dtype_size(dtype);
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    uint64_t magnitude = trv_dtype_is(dtype, TRV_KIND_FLOAT) ? sign - 1 : 0;
    uint64_t flipped = trv_dtype_is(dtype, TRV_KIND_SIGNED | TRV_KIND_FLOAT) ? sign : 0;
    flipped = descending ? ~flipped : flipped;

    if (size == 4) {
        LOAD_KEYS(uint32_t)
    } else if (size == 8) {
        LOAD_KEYS(uint64_t)
    } else if (size == 2) {
        LOAD_KEYS(uint16_t)
    } else {
        LOAD_KEYS(uint8_t)
    }
}

static void insertion_sort(item *items, size_t count) {
    for (size_t i = 1; i < count; i++) {
        item moved = items[i];
        size_t at = i;
        for (; at > 0 && items[at - 1] >> 32 > moved >> 32; at--) {
            items[at] = items[at - 1];
        }
        items[at] = moved;
    }
}

// By the keys alone, a byte at a time. A byte in which they all agree is skipped.
static void sort_items(item *items, item *spare, size_t count) {
    if (count <= LONGEST_INSERTION_SORT) {
        insertion_sort(items, count);
        return;
    }
    uint32_t counts[4][256] = {{0}};
    for (size_t i = 0; i < count; i++) {
        counts[0][(uint8_t)(items[i] >> 32)]++;
        counts[1][(uint8_t)(items[i] >> 40)]++;
        counts[2][(uint8_t)(items[i] >> 48)]++;
        counts[3][(uint8_t)(items[i] >> 56)]++;
    }

    item *from = items;
    for (int byte = 0; byte < 4; byte++) {
        int shift = 32 + 8 * byte;
        uint32_t *next = counts[byte];
        if (next[(uint8_t)(*from >> shift)] == count) {
            continue;
        }
        for (uint32_t digit = 0, start = 0; digit < 256; digit++) {
            start += next[digit];
            next[digit] = start - next[digit];
        }
        item *to = from == items ? spare : items;
        for (size_t i = 0; i < count; i++) {
            to[next[(uint8_t)(from[i] >> shift)]++] = from[i];
        }
        from = to;
    }
    if (from != items) {
        memcpy(items, from, count * sizeof *items);
    }
}

// Collects the items that beat the last of those kept so far, and sorts only when there are enough.
static void select_first(const sort_step *self, const void *row, item *items, item *spare) {
    item bar = UINT64_MAX;
    size_t count = 0;
    for (size_t first = 0; first < self->length; first += CANDIDATE_BLOCK) {
        size_t block = TRV_MIN(CANDIDATE_BLOCK, self->length - first);
        number_items(spare, first, block);
        load_keys(spare, block, row, self->operands->dtype, self->descending, 0);
        for (size_t i = 0; i < block; i++) {
            items[count] = spare[i];
            count += spare[i] < bar;
        }

        if (count >= 2 * self->kept || first + block == self->length) {
            sort_items(items, spare, count);
            count = self->kept;
            bar = items[count - 1];
        }
    }
}

static void run_sort(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const sort_step *self = arguments;
    item *items = scratch;
    item *spare = items + self->length;
    size_t end = TRV_MIN((task + 1) * self->task_rows, self->rows);

    for (size_t row = task * self->task_rows; row < end; row++) {
        bool selects = self->kept < self->length / 4 && trv_dtype_size(self->operands->dtype) <= 4;
        if (selects) {
            select_first(self, row_of(self, frame, 0, row), items, spare);
        } else {
            number_items(items, 0, self->length);
        }
        for (size_t key = self->key_count; !selects && key-- > 0;) {
            trv_dtype dtype = self->operands[key].dtype;
            for (int shift = 0; shift < 8 * (int)trv_dtype_size(dtype); shift += 32) {
                load_keys(items, self->length, row_of(self, frame, key, row), dtype,
                          self->descending, shift);
                sort_items(items, spare, self->length);
            }
        }
        write_row(self, frame, row, items);
    }
}

// The pairs of a stage that wait for the comparator. Items count from the task's first row.
typedef struct network {
    const sort_step *step;
    const trv_frame *frame;
    void *scratch;
    size_t first_row;
    item *items;

    size_t pair_count;
    item *later; // Of each pair's two elements, the one that came later in the input.
    item *earlier;
    size_t *lows;
    size_t *highs;
} network;

// The later element goes first only if the comparator says so, which keeps the sort stable.
static void compare_pairs(network *self) {
    const sort_step *step = self->step;
    const trv_lanes *lanes = &step->comparator;
    for (size_t i = 0; i < step->operand_count; i++) {
        const char *from = row_of(step, self->frame, i, self->first_row);
        size_t size = trv_dtype_size(step->operands[i].dtype);
        permute(trv_lanes_tile(lanes, self->scratch, 2 * i), from, self->later, self->pair_count,
                size);
        permute(trv_lanes_tile(lanes, self->scratch, 2 * i + 1), from, self->earlier,
                self->pair_count, size);
    }
    trv_lanes_run(lanes, self->scratch);

    const uint8_t *overtakes = trv_lanes_tile(lanes, self->scratch, lanes->argument_count);
    for (size_t i = 0; i < self->pair_count; i++) {
        item exchange = overtakes[i] ? self->later[i] ^ self->earlier[i] : 0;
        self->items[self->lows[i]] = self->earlier[i] ^ exchange;
        self->items[self->highs[i]] = self->later[i] ^ exchange;
    }
    self->pair_count = 0;
}

// Orders each place with the one at `place ^ mask`. Places past the row's end count as greatest.
static void run_stage(network *self, size_t rows, size_t mask) {
    size_t length = self->step->length;
    for (size_t start = 0; start < rows * length; start += length) {
        for (size_t low = 0; low < length; low++) {
            size_t high = low ^ mask;
            if (high < low || high >= length) {
                continue;
            }
            item a = self->items[start + low];
            item b = self->items[start + high];
            self->later[self->pair_count] = TRV_MAX(a, b);
            self->earlier[self->pair_count] = TRV_MIN(a, b);
            self->lows[self->pair_count] = start + low;
            self->highs[self->pair_count] = start + high;
            if (++self->pair_count == self->step->comparator.width) {
                compare_pairs(self);
            }
        }
    }
    if (self->pair_count > 0) {
        compare_pairs(self);
    }
}

// The scratch holds the comparator's, the four lists of pairs, and the items.
static void run_network(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const sort_step *step = arguments;
    size_t width = step->comparator.width;
    item *lists = (item *)((char *)scratch + step->comparator.scratch_size);
    network self = {
        step, frame, scratch,       task * step->task_rows,        lists + 4 * width,
        0,    lists, lists + width, (size_t *)(lists + 2 * width), (size_t *)(lists + 3 * width)};
    size_t rows = TRV_MIN(step->task_rows, step->rows - self.first_row);
    trv_lanes_begin(&step->comparator, frame, scratch);
    number_items(self.items, 0, rows * step->length);

    for (size_t sorted = 1; sorted < step->length; sorted *= 2) {
        run_stage(&self, rows, 2 * sorted - 1);
        for (size_t distance = sorted / 2; distance > 0; distance /= 2) {
            run_stage(&self, rows, distance);
        }
    }

    for (size_t row = 0; row < rows; row++) {
        item *items = self.items + row * step->length;
        for (size_t i = 0; i < step->length; i++) {
            items[i] -= row * step->length;
        }
        write_row(step, frame, self.first_row + row, items);
    }
}

static trv_status add_sort(trv_planner *planner, const trv_node *node, sort_step *self) {
    const trv_type *type = trv_input_type(node, 0);
    self->rows = trv_type_elements(type) / self->length;
    self->task_rows = TRV_MIN(trv_divide_up(TASK_ELEMENTS, self->length), self->rows);
    trv_step step = {trv_ops[node->op].name, run_sort, trv_divide_up(self->rows, self->task_rows),
                     .scratch_size = 2 * self->length * sizeof(item),
                     .bytes = 2 * trv_type_bytes(type)};

    if (node->region_count > 0) {
        size_t items = self->task_rows * self->length;
        TRV_TRY(trv_plan_lanes(planner, node->regions, items / 2, &self->comparator));
        step.run_task = run_network;
        step.scratch_size =
            self->comparator.scratch_size + (4 * self->comparator.width + items) * sizeof(item);
    }
    return trv_plan_step(planner, step, self, sizeof *self);
}

static trv_status lower_sort(trv_planner *planner, const trv_node *node, int64_t axis,
                             sort_step self) {
    const trv_type *type = trv_input_type(node, 0);
    bool is_last = axis == type->rank - 1;
    trv_ints order = trv_axes_last(type->rank, &TRV_INTS(axis));
    self.operand_count = node->input_count;
    self.length = type->dims[axis];
    self.kept = node->outputs->type.dims[axis];
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, self.operands, self.operand_count));

    for (size_t i = 0; i < self.operand_count; i++) {
        operand *value = &self.operands[i];
        trv_view input = trv_plan_view(planner, node->inputs[i]);
        input = trv_view_transpose(&input, &order);
        value->dtype = input.type.dtype;
        TRV_TRY(trv_plan_compact(planner, &input, &value->input));
        TRV_TRY(is_last ? trv_plan_output(planner, &node->outputs[i], &value->output)
                        : trv_plan_temporary(planner, trv_type_bytes(&input.type), &value->output));
    }
    TRV_TRY(add_sort(planner, node, &self));

    for (size_t i = 0; !is_last && i < self.operand_count; i++) {
        TRV_TRY(trv_plan_transposed_output(planner, &node->outputs[i], self.operands[i].output,
                                           &order));
    }
    return TRV_OK;
}

trv_status trv_lower_sort(trv_planner *planner, const trv_node *node) {
    const trv_sort_attributes *sort = node->attributes;
    return lower_sort(
        planner, node, sort->axis,
        (sort_step){.key_count = (size_t)sort->key_count, .descending = sort->descending});
}

trv_status trv_lower_sort_with(trv_planner *planner, const trv_node *node) {
    return lower_sort(planner, node, ((const trv_axis_attributes *)node->attributes)->axis,
                      (sort_step){0});
}

trv_status trv_lower_top_k(trv_planner *planner, const trv_node *node) {
    sort_step self = {.key_count = 1, .descending = true, .gives_places = true};
    TRV_TRY(trv_plan_output(planner, &node->outputs[1], &self.places));
    return lower_sort(planner, node, node->outputs->type.rank - 1, self);
}
