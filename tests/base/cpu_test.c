// Which kernel tiers a processor is found to run.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/cpu.h"
#include "support/test.h"

enum {
    PORTABLE = 1 << TRV_ISA_PORTABLE,
    AVX2 = PORTABLE | 1 << TRV_ISA_AVX2,
    AVX_VNNI = 1 << TRV_ISA_AVX_VNNI,
    AVX512 = 1 << TRV_ISA_AVX512,
};

#if defined(__x86_64__)
#include <cpuid.h>

// The bits are named by the compiler's header, and not by the code under test.
static const trv_x86_features everything = {
    .leaf_1_ecx = bit_AVX | bit_FMA | bit_F16C,
    .leaf_7_ebx = bit_AVX2 | bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL,
    .leaf_7_ecx = bit_AVX512VNNI,
    .leaf_7_1_eax = bit_AVXVNNI,
    .saved_state = 0xE7,
};

static void an_x86_tier_needs_all_of_its_instructions_and_registers(void **state) {
    (void)state;
    static const struct {
        trv_x86_features lacks;
        unsigned isas;
    } cases[] = {
        {{0}, AVX2 | AVX_VNNI | AVX512},
        {{.leaf_7_1_eax = bit_AVXVNNI}, AVX2 | AVX512},
        {{.leaf_7_ecx = bit_AVX512VNNI, .leaf_7_1_eax = bit_AVXVNNI}, AVX2},
        {{.leaf_7_ebx = bit_AVX512F}, AVX2 | AVX_VNNI},
        {{.leaf_7_ebx = bit_AVX512DQ}, AVX2 | AVX_VNNI},
        {{.leaf_7_ebx = bit_AVX512BW}, AVX2 | AVX_VNNI},
        {{.leaf_7_ebx = bit_AVX512VL}, AVX2 | AVX_VNNI},
        {{.saved_state = 0x20}, AVX2 | AVX_VNNI},
        {{.saved_state = 0x40}, AVX2 | AVX_VNNI},
        {{.saved_state = 0x80}, AVX2 | AVX_VNNI},
        {{.saved_state = 0x04}, PORTABLE},
        {{.leaf_7_ebx = bit_AVX2}, PORTABLE},
        {{.leaf_1_ecx = bit_AVX}, PORTABLE},
        {{.leaf_1_ecx = bit_FMA}, PORTABLE},
        {{.leaf_1_ecx = bit_F16C}, PORTABLE},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        trv_x86_features lacks = cases[i].lacks;
        trv_x86_features features = {
            everything.leaf_1_ecx & ~lacks.leaf_1_ecx,
            everything.leaf_7_ebx & ~lacks.leaf_7_ebx,
            everything.leaf_7_ecx & ~lacks.leaf_7_ecx,
            everything.leaf_7_1_eax & ~lacks.leaf_7_1_eax,
            everything.saved_state & ~lacks.saved_state,
        };
        assert_int_equal(trv_isas_of_x86(features), cases[i].isas);
    }
}
#endif

static bool system_lists(const char *flag) {
    FILE *file = fopen("/proc/cpuinfo", "r");
    assert_non_null(file);
    bool is_listed = false;
    for (char word[64]; !is_listed && fscanf(file, "%63s", word) == 1;) {
        is_listed = strcmp(word, flag) == 0;
    }
    fclose(file);
    return is_listed;
}

static const char *best_tier_by_the_system(void) {
    if (system_lists("avx512_vnni") && system_lists("avx512vl")) {
        return "avx512";
    }
    if (system_lists("avx2") && system_lists("fma")) {
        return system_lists("avx_vnni") ? "avx_vnni" : "avx2";
    }
    return system_lists("asimddp") ? "neon" : "portable";
}

// Under an emulator the system describes another processor, so the caller says what to expect.
static void the_best_tier_is_chosen(void **state) {
    (void)state;
    const char *expected = getenv("TRIVET_TEST_BEST_ISA");
    trv_isa isa = TRV_ISA_COUNT;
    assert_ok(trv_isa_choose(NULL, &isa));
    assert_string_equal(trv_isa_name(isa), expected ? expected : best_tier_by_the_system());
}

static void a_forced_tier_is_taken_or_refused(void **state) {
    (void)state;
    size_t refusals = 0;
    for (trv_isa isa = 0; isa < TRV_ISA_COUNT; isa++) {
        trv_runtime_options options;
        trv_runtime_options_init(&options);
        options.isa = trv_isa_name(isa);
        trv_runtime *runtime = NULL;
        trv_status status = trv_runtime_create(&options, &runtime);

        if (trv_isa_is_supported(isa)) {
            assert_ok(status);
            assert_string_equal(trv_runtime_isa(runtime), options.isa);
        } else {
            assert_fails(status, TRV_UNSUPPORTED, options.isa);
            refusals++;
        }
        trv_runtime_release(runtime);
    }
    assert_true(refusals > 0);
    assert_fails(trv_isa_choose("sse9", &(trv_isa){0}), TRV_INVALID_ARGUMENT, "avx512 or neon");
}

int main(void) {
    const struct CMUnitTest tests[] = {
#if defined(__x86_64__)
        cmocka_unit_test(an_x86_tier_needs_all_of_its_instructions_and_registers),
#endif
        cmocka_unit_test(the_best_tier_is_chosen),
        cmocka_unit_test(a_forced_tier_is_taken_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
