#include "backends/cpu/program.h"

#include "base/arithmetic.h"

// Below this width, the runs of an epilogue's part are gathered into tiles, since a pass through
// the program for each would cost more than the copying.
enum {
    NARROW_RUN = 128
};

// `run_count` runs of `run_size` elements, `pitch` apart. Only an epilogue has more than one.
typedef struct part {
    size_t start;
    size_t run_count;
    size_t run_size;
    size_t pitch;
} part;

// The program's rows within a tile.
typedef struct row_range {
    size_t start;
    size_t count;
    size_t columns;
} row_range;

static void fill_splats(const trv_program *program, const trv_frame *frame, size_t count,
                        char *scratch) {
    for (size_t i = 0; i < program->instruction_count; i++) {
        const trv_instruction *self = &program->instructions[i];
        if (self->kind == TRV_INSTRUCTION_SPLAT) {
            self->walk->kernel(scratch + self->slot, 0, trv_frame_at(frame, self->source), 0, 0, 1,
                               TRV_MIN(count, program->tile));
        }
    }
}

static void gather_runs(const trv_walk *walk, char *slot, const char *from, const part *tile) {
    ptrdiff_t size = (ptrdiff_t)walk->element_size;
    ptrdiff_t width = (ptrdiff_t)tile->run_size;
    const ptrdiff_t *strides = walk->from_strides;

    if (walk->rank == 2 && walk->dims[0] == 1) {
        walk->kernel(slot, width, from + (ptrdiff_t)tile->start * strides[1] * size,
                     (ptrdiff_t)tile->pitch * strides[1], strides[1], tile->run_count,
                     tile->run_size);
        return;
    }

    size_t column = tile->start % tile->pitch;
    if (walk->rank == 2 && walk->dims[1] == tile->pitch && column + tile->run_size <= tile->pitch) {
        ptrdiff_t first =
            (ptrdiff_t)(tile->start / tile->pitch) * strides[0] + (ptrdiff_t)column * strides[1];
        walk->kernel(slot, width, from + first * size, strides[0], strides[1], tile->run_count,
                     tile->run_size);
        return;
    }

    for (size_t run = 0; run < tile->run_count; run++) {
        trv_walk_load(walk, slot + (ptrdiff_t)run * width * size, from,
                      tile->start + run * tile->pitch, tile->run_size);
    }
}

static const void *load(const trv_instruction *self, const trv_frame *frame, const part *tile,
                        const row_range *rows, char *slot) {
    const void *from = trv_frame_at(frame, self->source);
    if (self->is_per_row) {
        return trv_walk_read(self->walk, slot, from, rows->start, rows->count);
    }
    if (tile->run_count == 1) {
        return trv_walk_read(self->walk, slot, from, tile->start, tile->run_size);
    }

    gather_runs(self->walk, slot, from, tile);
    return slot;
}

static void run_chain(const trv_program *program, const trv_instruction *self,
                      const void *const *values, size_t count, float *out) {
    trv_link links[TRV_INSTRUCTION_OPERANDS];
    size_t run = self->goes_by_row ? program->columns : count;

    for (size_t at = 0, row = 0; at < count; at += run, row++) {
        for (size_t k = 1; k < self->operand_count; k++) {
            const trv_link_form *form = &self->links[k - 1];
            size_t offset = form->is_per_row ? row : form->is_scalar ? 0 : at;
            links[k - 1] = (trv_link){form->op, form->is_scalar || form->is_per_row,
                                      (const float *)values[self->operands[k]] + offset};
        }
        program->chains->run(out + at, (const float *)values[self->operands[0]] + at, links,
                             self->operand_count - 1, run, self->traffic);
    }
}

// The last instruction writes to `out`, and the others to their slots.
static void run_tile(const trv_program *program, const trv_frame *frame, const part *tile,
                     const row_range *rows, char *out, char *scratch) {
    const void *values[TRV_PROGRAM_INSTRUCTIONS];
    values[0] = NULL;

    for (size_t i = 0; i < program->instruction_count; i++) {
        const trv_instruction *self = &program->instructions[i];
        bool is_result = i + 1 == program->instruction_count;
        size_t count = self->is_per_row ? rows->count : tile->run_count * tile->run_size;
        char *to = is_result ? out : scratch + self->slot;
        const void *first = values[self->operands[0]];
        values[i] = to;

        switch (self->kind) {
        case TRV_INSTRUCTION_LOAD:
            values[i] = load(self, frame, tile, rows, to);
            break;
        case TRV_INSTRUCTION_NOTHING:
        case TRV_INSTRUCTION_SPLAT:
            break;
        case TRV_INSTRUCTION_SCALAR:
            values[i] = trv_frame_at(frame, self->source);
            break;
        case TRV_INSTRUCTION_CHAIN:
            run_chain(program, self, values, count, (float *)to);
            break;
        case TRV_INSTRUCTION_MAP:
            self->map(to, first, values[self->operands[1]], values[self->operands[2]], count);
            break;
        case TRV_INSTRUCTION_REDUCE:
            self->reduce(to, first, rows->count, rows->columns);
            break;
        case TRV_INSTRUCTION_REPEAT:
            self->repeat(to, (ptrdiff_t)rows->columns, first, 1, 0, rows->count, rows->columns);
            break;
        }
    }
}

static const trv_instruction *last_of(const trv_program *program) {
    return &program->instructions[program->instruction_count - 1];
}

static char *result_at(const trv_program *program, const trv_frame *frame, size_t index) {
    return (char *)trv_frame_at(frame, program->result) +
           index * trv_dtype_size(last_of(program)->dtype);
}

static void run_range(const trv_program *program, const trv_frame *frame, size_t start,
                      size_t count, char *scratch) {
    size_t columns = program->columns;
    for (size_t end = start + count; start < end; start += program->tile) {
        part tile = {start, 1, TRV_MIN(program->tile, end - start), 0};
        row_range rows = {0};
        if (columns > 1) {
            rows = (row_range){start / columns, tile.run_size / columns, columns};
        }

        size_t first = last_of(program)->is_per_row ? rows.start : start;
        run_tile(program, frame, &tile, &rows, result_at(program, frame, first), scratch);
    }
}

void trv_program_run(const trv_program *program, const trv_frame *frame, size_t start, size_t count,
                     void *scratch) {
    fill_splats(program, frame, count, scratch);
    run_range(program, frame, start, count, scratch);
    if (program->bypasses_cache) {
        program->chains->fence();
    }
}

void trv_program_reduce_piece(const trv_program *program, const trv_frame *frame, size_t start,
                              size_t count, void *out_element, void *scratch) {
    fill_splats(program, frame, count, scratch);
    run_tile(program, frame, &(part){start, 1, count, 0}, &(row_range){0, 1, count}, out_element,
             scratch);
}

static void run_narrow(const trv_program *program, const trv_frame *frame, part whole,
                       char *scratch) {
    char *slot = scratch + last_of(program)->slot;
    size_t runs_per_tile = program->tile / whole.run_size;

    for (size_t run = 0; run < whole.run_count; run += runs_per_tile) {
        part tile = whole;
        tile.start += run * whole.pitch;
        tile.run_count = TRV_MIN(runs_per_tile, whole.run_count - run);
        run_tile(program, frame, &tile, &(row_range){0}, slot, scratch);
        program->store(result_at(program, frame, tile.start), (ptrdiff_t)tile.pitch, slot,
                       (ptrdiff_t)tile.run_size, 1, tile.run_count, tile.run_size);
    }
}

// A dense operand, such as a residual, often lies in another core's cache. Its runs are too short
// for the processor to see them coming, so they are asked for together.
static void prefetch_runs(const trv_program *program, const trv_frame *frame, part runs) {
    for (size_t i = 0; i < program->instruction_count; i++) {
        const trv_instruction *self = &program->instructions[i];
        if (self->kind != TRV_INSTRUCTION_LOAD || self->source.buffer == program->result.buffer ||
            self->walk->rank != 2 || self->walk->dims[0] != 1 || self->walk->from_strides[1] != 1) {
            continue;
        }
        size_t size = self->walk->element_size;
        const char *first = (const char *)trv_frame_at(frame, self->source) + runs.start * size;
        for (size_t run = 0; run < runs.run_count; run++) {
            for (size_t at = 0; at < runs.run_size * size; at += TRV_ALIGNMENT) {
                __builtin_prefetch(first + run * runs.pitch * size + at);
            }
        }
    }
}

// False if the runs are not parts of the operand's rows.
static bool aim_link(const trv_instruction *source, const trv_frame *frame, part runs,
                     trv_link *link) {
    link->operand = trv_frame_at(frame, source->source);
    if (source->kind == TRV_INSTRUCTION_SCALAR) {
        return true;
    }

    const trv_walk *walk = source->walk;
    if (walk->dims[0] == 1) {
        link->operand += runs.start;
        link->pitch = (ptrdiff_t)runs.pitch;
        return true;
    }

    size_t width = walk->dims[1];
    link->operand += (ptrdiff_t)(runs.start / width) * walk->from_strides[0] + runs.start % width;
    link->pitch = (ptrdiff_t)(runs.pitch / width) * walk->from_strides[0];
    return runs.pitch % width == 0 && runs.start % width + runs.run_size <= width;
}

// The usual epilogue, such as a bias, a residual and a ReLU, needs no tiles.
static bool run_as_rectangle(const trv_program *program, const trv_frame *frame, part runs) {
    const trv_instruction *chain = last_of(program);
    trv_link links[TRV_INSTRUCTION_OPERANDS] = {0};
    for (size_t k = 0; k < chain->operand_count; k++) {
        if (k > 0) {
            links[k] = (trv_link){chain->links[k - 1].op, chain->links[k - 1].is_scalar};
        }
        if (!aim_link(&program->instructions[chain->operands[k]], frame, runs, &links[k])) {
            return false;
        }
    }

    program->chains->run_rectangle((float *)result_at(program, frame, runs.start),
                                   (ptrdiff_t)runs.pitch, links, links + 1,
                                   chain->operand_count - 1, runs.run_count, runs.run_size);
    return true;
}

void trv_result_finish(const trv_result *result, const trv_frame *frame, size_t start, size_t rows,
                       size_t columns, size_t pitch, void *scratch) {
    const trv_program *program = result->epilogue;
    if (!program || rows == 0 || columns == 0) {
        return;
    }

    if (rows > 1) {
        prefetch_runs(program, frame, (part){start, rows, columns, pitch});
    }
    if (program->is_one_chain &&
        run_as_rectangle(program, frame, (part){start, rows, columns, pitch})) {
        return;
    }
    if (rows == 1 || columns == pitch) {
        trv_program_run(program, frame, start, rows * columns, scratch);
    } else if (columns < NARROW_RUN) {
        fill_splats(program, frame, rows * columns, scratch);
        run_narrow(program, frame, (part){start, rows, columns, pitch}, scratch);
    } else {
        fill_splats(program, frame, columns, scratch);
        for (size_t row = 0; row < rows; row++) {
            run_range(program, frame, start + row * pitch, columns, scratch);
        }
    }
}
