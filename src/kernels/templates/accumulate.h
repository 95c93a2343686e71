// The step of an unrolled product's inner loop.
//
// A core that is shared with another thread issues half as many instructions, and then those beside
// the multiply-adds set the pace. So such a loop takes ACCUMULATED_RUN steps a turn.
#ifndef TRV_KERNELS_TEMPLATES_ACCUMULATE_H
#define TRV_KERNELS_TEMPLATES_ACCUMULATE_H

enum {
    ACCUMULATED_RUN = 4
};

// a * factor + sum, in the sum's own register. Left to choose, GCC moves the sums between registers
// from step to step, which loses a tenth.
SIMD_INLINE vf32 accumulate(vf32 a, float factor, vf32 sum) {
#if LANES == 8 && defined(__FMA__)
    __asm__ volatile("vfmadd231ps %1, %2, %0" : "+x"(sum) : "x"(a), "x"(simd_splat(factor)));
    return sum;
#else
    return simd_fma_by(a, factor, sum);
#endif
}

// Fetches `size` bytes, up to two lines, into the L2 cache, and moves past them.
SIMD_INLINE void fetch_run(uintptr_t *ahead, size_t size) {
    __builtin_prefetch((const void *)*ahead, 0, 2);
    __builtin_prefetch((const void *)(*ahead + size / 2), 0, 2);
    *ahead += size;
}

#endif
