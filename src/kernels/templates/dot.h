// Dot products of contiguous rows. Term k goes to partial sum k % 16, and those are added as a
// tree.

enum {
    DOT_SUMS = 16
};

#define DOT_KERNEL(name, type)                                                                     \
    static void name(void *out, const void *a, const void *rows, size_t row_count, size_t depth) { \
        typedef type lanes __attribute__((vector_size(4 * LANES)));                                \
        enum {                                                                                     \
            WIDTH = sizeof(lanes) / sizeof(type)                                                   \
        };                                                                                         \
        const type *x = a;                                                                         \
        const type *y = rows;                                                                      \
        for (size_t row = 0; row < row_count; row++, y += depth) {                                 \
            lanes vectors[DOT_SUMS / WIDTH] = {0};                                                 \
            size_t k = 0;                                                                          \
            for (; k + DOT_SUMS <= depth; k += DOT_SUMS) {                                         \
                UNROLLED for (size_t i = 0; i < DOT_SUMS / WIDTH; i++) {                           \
                    vectors[i] += (lanes)load_words(x + k + i * WIDTH) *                           \
                                  (lanes)load_words(y + k + i * WIDTH);                            \
                }                                                                                  \
            }                                                                                      \
            type sums[DOT_SUMS];                                                                   \
            memcpy(sums, vectors, sizeof sums);                                                    \
            for (; k < depth; k++) {                                                               \
                sums[k % DOT_SUMS] += x[k] * y[k];                                                 \
            }                                                                                      \
            UNROLLED for (size_t i = DOT_SUMS - 1; i > 0; i--) {                                   \
                sums[(i - 1) / 2] += sums[i];                                                      \
            }                                                                                      \
            ((type *)out)[row] = sums[0];                                                          \
        }                                                                                          \
    }

DOT_KERNEL(dot_f32, float)
DOT_KERNEL(dot_f64, double)
DOT_KERNEL(dot_u32, uint32_t)
DOT_KERNEL(dot_u64, uint64_t)

// Integers wrap, so their signs change no bit.
#define DOT_KERNELS                                                                         \
    {                                                                                       \
        [TRV_F32] = dot_f32, [TRV_F64] = dot_f64, [TRV_I32] = dot_u32, [TRV_U32] = dot_u32, \
        [TRV_I64] = dot_u64, [TRV_U64] = dot_u64                                            \
    }
