// Windows times packed filters. A tile keeps a few windows by a few vectors of filters in registers
// while all the taps pass.
#ifndef TRV_KERNELS_TEMPLATES_WINDOW_PRODUCT_H
#define TRV_KERNELS_TEMPLATES_WINDOW_PRODUCT_H

#include "kernels/convolution.h"
#include "kernels/packed.h"
#include "kernels/templates/accumulate.h"

enum {
    TILE_WINDOWS = 6,
    TILE_VECTORS = REGISTERS / 8,

    // A lone vector needs more windows to hide the latency of its sums.
    NARROW_TILE_WINDOWS = 8,
};

// Where a tile is, with `filter` a multiple of LANES. It prefetches `ahead_step` bytes for each k.
typedef struct window_tile {
    size_t window;
    size_t filter;
    uintptr_t ahead;
    size_t ahead_step;
} window_tile;

// The lanes that lie within the product's filters.
__attribute__((noinline)) static void store_some_filters(const trv_window_product *product,
                                                         float *out, size_t filter, vf32 sums) {
    size_t first = TRV_MAX(filter, product->first_filter);
    size_t count = TRV_MIN(filter + LANES, product->end_filter) - first;
    float lanes[2 * LANES] = {0};
    simd_store(lanes, sums);
    simd_store_up_to(out + first, simd_load(lanes + (first - filter)), count);
}

SIMD_INLINE void add_window_column(vf32 sums[NARROW_TILE_WINDOWS][TILE_VECTORS], size_t windows,
                                   size_t vectors, const float *const *in, ptrdiff_t k,
                                   const float *column, size_t pitch) {
    vf32 weights[TILE_VECTORS];
    UNROLLED for (size_t v = 0; v < vectors; v++) {
        weights[v] = simd_load(column + v * pitch);
    }
    UNROLLED for (size_t i = 0; i < windows; i++) {
        float x = in[i][k];
        UNROLLED for (size_t v = 0; v < vectors; v++) {
            sums[i][v] = accumulate(weights[v], x, sums[i][v]);
        }
    }
}

// Where windows run out, the last is computed again.
SIMD_INLINE void multiply_window_tile(const trv_window_product *product, window_tile *tile,
                                      size_t windows, size_t vectors) {
    const float *in[NARROW_TILE_WINDOWS];
    vf32 sums[NARROW_TILE_WINDOWS][TILE_VECTORS];
    UNROLLED for (size_t i = 0; i < windows; i++) {
        size_t window = TRV_MIN(tile->window + i, product->window_count - 1);
        in[i] = product->windows[window] + product->input_offset;
        UNROLLED for (size_t v = 0; v < vectors; v++) {
            sums[i][v] = (vf32){0};
        }
    }

    // A tile's vectors share a group, unless each fills one.
    size_t lane = tile->filter % TRV_GROUP_ROWS;
    const float *filters = product->filters + (tile->filter - lane) * product->depth + lane;
    size_t pitch = LANES < TRV_GROUP_ROWS ? LANES : LANES * product->depth;

    uintptr_t ahead = tile->ahead;
    size_t ahead_step = tile->ahead_step;
    for (size_t index = 0; index < product->tap_count; index++) {
        const trv_tap *tap = &product->taps[index];
        const float *column = filters + tap->weight * TRV_GROUP_ROWS;
        ptrdiff_t end = tap->input + (ptrdiff_t)product->run_length;
        ptrdiff_t k = tap->input;
        for (; LANES == 8 && k + ACCUMULATED_RUN <= end; k += ACCUMULATED_RUN) {
            fetch_run(&ahead, ACCUMULATED_RUN * ahead_step);
            UNROLLED for (int i = 0; i < ACCUMULATED_RUN; i++, column += TRV_GROUP_ROWS) {
                add_window_column(sums, windows, vectors, in, k + i, column, pitch);
            }
        }
        for (; k < end; k++, column += TRV_GROUP_ROWS, ahead += ahead_step) {
            __builtin_prefetch((const void *)ahead, 0, 2);
            add_window_column(sums, windows, vectors, in, k, column, pitch);
        }
    }
    tile->ahead = ahead;

    size_t filter = tile->filter;
    bool is_whole =
        filter >= product->first_filter && filter + vectors * LANES <= product->end_filter;
    UNROLLED for (size_t i = 0; i < windows; i++) {
        float *out = product->outs[TRV_MIN(tile->window + i, product->window_count - 1)];
        UNROLLED for (size_t v = 0; v < vectors; v++) {
            if (is_whole) {
                simd_store(out + filter + v * LANES, sums[i][v]);
            } else {
                store_some_filters(product, out, filter + v * LANES, sums[i][v]);
            }
        }
    }
    tile->window += windows;
}

// All windows. Tiles of four finish what those of six would leave nearly empty.
SIMD_INLINE void multiply_filter_vectors(const trv_window_product *product, window_tile tile,
                                         size_t vectors) {
    while (tile.window < product->window_count) {
        size_t left = product->window_count - tile.window;
        if (vectors == 1) {
            multiply_window_tile(product, &tile, NARROW_TILE_WINDOWS, 1);
        } else if (left <= 4 || left == 7 || left == 8) {
            multiply_window_tile(product, &tile, 4, vectors);
        } else {
            multiply_window_tile(product, &tile, TILE_WINDOWS, vectors);
        }
    }
}

// While the tiles pass over some filters, they fetch the next between them.
static void multiply_windows(const trv_window_product *product) {
    size_t tile_count = trv_divide_up(product->window_count, TILE_WINDOWS);
    size_t width = TILE_VECTORS * LANES;
    window_tile tile = {.filter = product->first_filter / LANES * LANES,
                        .ahead_step = trv_divide_up(width * sizeof(float), tile_count)};

    while (tile.filter < product->end_filter) {
        size_t left = trv_divide_up(product->end_filter - tile.filter, LANES);
        size_t lane = tile.filter % TRV_GROUP_ROWS;
        size_t vectors =
            LANES < TRV_GROUP_ROWS ? TRV_MIN(left, (TRV_GROUP_ROWS - lane) / LANES) : left;
        size_t next = tile.filter - lane + TRV_MAX(width, TRV_GROUP_ROWS);
        tile.ahead = (uintptr_t)product->filters + next * product->depth * sizeof(float);

        if (vectors >= TILE_VECTORS) {
            multiply_filter_vectors(product, tile, TILE_VECTORS);
            tile.filter += width;
        } else if (TILE_VECTORS > 2 && vectors >= 2) {
            multiply_filter_vectors(product, tile, 2);
            tile.filter += 2 * LANES;
        } else {
            multiply_filter_vectors(product, tile, 1);
            tile.filter += LANES;
        }
    }
}

#endif
