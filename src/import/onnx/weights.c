#include "import/onnx/weights.h"

#include <math.h>

#include "base/arithmetic.h"
#include "tensor/quant.h"

enum {
    SPAN = 32
};

static size_t blocks_in_row(const trv_block_weights *self) {
    return trv_divide_up(self->depth, self->block_size);
}

static int field_at(const uint8_t *bytes, size_t index, int64_t bits) {
    return bytes[index * bits / 8] >> (index * bits % 8) & ((1 << bits) - 1);
}

// A row of packed zero points fills whole bytes.
static double zero_point_at(const trv_block_weights *self, size_t row, size_t block) {
    const trv_tensor *points = self->zero_points;
    size_t count = blocks_in_row(self);
    if (!points) {
        return 1 << (self->bits - 1);
    }
    if (points->type.dtype != TRV_U8) {
        return trv_element_get_f64(points->type.dtype, points->data, row * count + block);
    }
    return field_at((const uint8_t *)points->data + row * trv_divide_up(count * self->bits, 8),
                    block, self->bits);
}

static trv_status check(const trv_block_weights *self) {
    TRV_REQUIRE(self->bits == 2 || self->bits == 4 || self->bits == 8, TRV_UNSUPPORTED,
                "not supported: codes of %lld bits", (long long)self->bits);
    size_t count = blocks_in_row(self);
    const trv_tensor *points = self->zero_points;
    size_t row_points =
        points && points->type.dtype == TRV_U8 ? trv_divide_up(count * self->bits, 8) : count;
    bool fits =
        self->block_size % 8 == 0 &&
        self->codes->size == self->row_count * count * (self->block_size * self->bits / 8) &&
        trv_type_elements(&self->scales->type) == self->row_count * count &&
        (!points || trv_type_elements(&points->type) == self->row_count * row_points);
    TRV_REQUIRE(fits, TRV_INVALID_DATA, "the weights do not fit N, K, bits and block_size");
    return TRV_OK;
}

// A code less its zero point needs one more bit, unless that point is the middle.
static trv_dtype choose_dtype(const trv_block_weights *self) {
    bool is_centred = true;
    bool fits = self->depth % SPAN == 0 && self->block_size % SPAN == 0 &&
                (!self->zero_points || self->zero_points->type.dtype == TRV_U8);
    size_t count = blocks_in_row(self);
    for (size_t i = 0; fits && i < self->row_count * count; i++) {
        fits = fabs(trv_element_get_f64(self->scales->type.dtype, self->scales->data, i)) <= 65504;
        is_centred &= zero_point_at(self, i / count, i % count) == 1 << (self->bits - 1);
    }

    if (!fits || (self->bits == 8 && !is_centred)) {
        return TRV_F32;
    }
    return self->bits == 8 ? TRV_Q8_0 : self->bits == 2 || is_centred ? TRV_Q4_0 : TRV_Q5_0;
}

static void put_field(uint8_t *block, trv_bit_plane plane, size_t index, int value) {
    if (plane.bits > 0) {
        block[trv_bit_plane_byte(plane, index)] |=
            (uint8_t)((value & ((1 << plane.bits) - 1)) << trv_bit_plane_shift(plane, index));
    }
}

static void convert_block(const trv_block_weights *self, size_t row, size_t block,
                          trv_tensor *matrix) {
    size_t number = row * blocks_in_row(self) + block;
    const uint8_t *codes =
        (const uint8_t *)self->codes->data + number * (self->block_size * self->bits / 8);
    float scale = (float)trv_element_get_f64(self->scales->type.dtype, self->scales->data, number);
    float zero_point = (float)zero_point_at(self, row, block);
    size_t first = row * self->depth + block * self->block_size;
    size_t count = TRV_MIN((size_t)self->block_size, self->depth - block * self->block_size);

    trv_dtype dtype = matrix->type.dtype;
    for (size_t i = 0; dtype == TRV_F32 && i < count; i++) {
        ((float *)matrix->data)[first + i] =
            ((float)field_at(codes, i, self->bits) - zero_point) * scale;
    }

    const trv_quant_traits *traits = &trv_quant_types[dtype];
    for (size_t start = 0; dtype != TRV_F32 && start < count; start += SPAN) {
        uint8_t *out = (uint8_t *)matrix->data + trv_dtype_bytes(dtype, first + start);
        memset(out, 0, trv_dtype_size(dtype));
        trv_element_set_f64(TRV_F16, out + traits->scale_offset, 0, scale);
        for (size_t i = 0; i < SPAN; i++) {
            int code =
                field_at(codes, start + i, self->bits) - (int)zero_point + traits->codes.centre;
            put_field(out, traits->codes.low, i, code);
            put_field(out, traits->codes.high, i, code >> traits->codes.low.bits);
        }
    }
}

trv_status trv_block_weights_convert(const trv_block_weights *weights, bool may_round,
                                     trv_tensor **out_matrix) {
    TRV_TRY(check(weights));
    trv_type type =
        TRV_TYPE(may_round ? choose_dtype(weights) : TRV_F32, weights->row_count, weights->depth);
    TRV_TRY(trv_tensor_allocate(weights->codes->runtime, &type, out_matrix));

    for (size_t row = 0; row < (size_t)weights->row_count; row++) {
        for (size_t block = 0; block < blocks_in_row(weights); block++) {
            convert_block(weights, row, block, *out_matrix);
        }
    }
    trv_tensor_evict(weights->codes, 0, weights->codes->size);
    return TRV_OK;
}
