// The facts of a sparse tensor, and a picture of where its entries lie along its first two axes.
#include <math.h>
#include <stdio.h>

#include "device.h"
#include "output.h"
#include "report.h"
#include "tensor_file.h"

// A cell is two characters wide, which makes it about square.
enum {
    MOST_CELLS = 24
};

typedef struct picture {
    int rank;
    int64_t dims[2];
    int cells[2];
    size_t counts[MOST_CELLS][MOST_CELLS];
    size_t highest;
} picture;

static trv_status count_entry(void *user, const int64_t *index, const void *value) {
    (void)value;
    picture *self = user;
    int64_t place[2] = {self->rank > 1 ? index[0] : 0, index[self->rank > 1]};
    int cell[2];
    for (int axis = 0; axis < 2; axis++) {
        cell[axis] = (int)((__int128_t)place[axis] * self->cells[axis] / self->dims[axis]);
    }

    size_t count = ++self->counts[cell[0]][cell[1]];
    self->highest = count > self->highest ? count : self->highest;
    return TRV_OK;
}

static void print_edge(const picture *self, const char *left, const char *right) {
    fputs(left, stdout);
    for (int column = 0; column < self->cells[1]; column++) {
        fputs("──", stdout);
    }
    puts(right);
}

// The square root keeps thin parts visible beside a full diagonal.
static void print_picture(const picture *self) {
    static const char *const shades[] = {"  ", "░░", "▒▒", "▓▓", "██"};
    print_edge(self, "┌", "┐");
    for (int row = 0; row < self->cells[0]; row++) {
        fputs("│", stdout);
        for (int column = 0; column < self->cells[1]; column++) {
            double share = (double)self->counts[row][column] / (double)self->highest;
            fputs(shades[(int)ceil(4 * sqrt(share))], stdout);
        }
        puts("│");
    }
    print_edge(self, "└", "┘");
}

static trv_status draw(const trv_tensor *tensor) {
    const trv_type *type = trv_tensor_type(tensor);
    picture *self = keep(allocate(1, sizeof *self));
    self->rank = type->rank;
    self->dims[0] = type->rank > 1 ? type->dims[0] : 1;
    self->dims[1] = type->dims[type->rank > 1];

    double scale = fmin(1, MOST_CELLS / fmax((double)self->dims[0], (double)self->dims[1]));
    for (int axis = 0; axis < 2; axis++) {
        self->cells[axis] = (int)fmax(1, round(scale * (double)self->dims[axis]));
    }
    TRY(trv_sparse_visit(tensor, count_entry, self));
    if (self->highest > 0) {
        print_picture(self);
    }
    return TRV_OK;
}

static trv_status describe(const char *path, const trv_tensor *tensor) {
    const trv_type *type = trv_tensor_type(tensor);
    bool is_sparse = type->storage == TRV_SPARSE;
    double elements = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        elements *= (double)type->dims[axis];
    }
    size_t stored = is_sparse ? trv_sparse_stored_count(tensor) : (size_t)elements;
    trv_type_text levels = trv_sparse_format(tensor);
    const char *format = is_sparse ? levels.text : TRV_FORMAT_DENSE;

    if (!wants_json()) {
        printf("%-18s %s\n%-18s %s\n%-18s %s\n", "path", path, "type", trv_type_describe(type).text,
               "format", format);
        printf("%-18s %zu (%.3g%%)\n%-18s %s\n", "entries", stored,
               elements > 0 ? 100 * (double)stored / elements : 0, "memory",
               format_size(trv_tensor_size(tensor)));
        return is_sparse && type->rank > 0 ? draw(tensor) : TRV_OK;
    }

    put_open(NULL, '{');
    put_text("path", path);
    put_text("dtype", trv_dtype_name(type->dtype));
    put_open("shape", '[');
    for (int axis = 0; axis < type->rank; axis++) {
        put_count(NULL, type->dims[axis]);
    }
    put_close(']');
    put_text("format", format);
    put_count("entries", stored);
    put_count("bytes", trv_tensor_size(tensor));
    put_close('}');
    return TRV_OK;
}

trv_status inspect_sparse_file(const char *path) {
    trv_runtime *runtime = NULL;
    TRY(open_runtime(&runtime));

    trv_tensor *tensor = NULL;
    trv_status status = trv_sparse_load(runtime, path, NULL, &tensor);
    if (!status) {
        status = describe(path, tensor);
    }

    trv_tensor_release(tensor);
    trv_runtime_release(runtime);
    return status;
}
