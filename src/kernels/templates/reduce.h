// Reducing an array of f32 to one vector, in an order that depends on its length alone.
#ifndef TRV_KERNELS_TEMPLATES_REDUCE_H
#define TRV_KERNELS_TEMPLATES_REDUCE_H

// Combines term(x, parameter) for each element x, and leaves a partial result in each lane.
SIMD_INLINE vf32 reduce_terms_to_lanes(const float *in, size_t count, simd_binary *term,
                                       vf32 parameter, simd_binary *combine, float identity) {
    vf32 total = simd_splat(identity);
    size_t i = 0;
    if (count >= 4 * LANES) {
        vf32 parts[4] = {total, total, total, total};
        for (; i + 4 * LANES <= count; i += 4 * LANES) {
            UNROLLED for (size_t part = 0; part < 4; part++) {
                vf32 x = simd_load(in + i + part * LANES);
                parts[part] = combine(parts[part], term(x, parameter));
            }
        }
        total = combine(combine(parts[0], parts[1]), combine(parts[2], parts[3]));
    }

    for (; i + LANES <= count; i += LANES) {
        total = combine(total, term(simd_load(in + i), parameter));
    }
    if (i < count) {
        vf32 tail = term(simd_load_first(in + i, count - i), parameter);
        total = combine(total, simd_keep_first(tail, count - i, identity));
    }
    return total;
}

SIMD_INLINE vf32 term_itself(vf32 x, vf32 parameter) {
    (void)parameter;
    return x;
}

SIMD_INLINE vf32 reduce_to_lanes(const float *in, size_t count, simd_binary *combine,
                                 float identity) {
    return reduce_terms_to_lanes(in, count, term_itself, simd_splat(0), combine, identity);
}

#endif
