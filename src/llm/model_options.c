#include "llm/model_options.h"

#include <trivet/device.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/options.h"
#include "tensor/type.h"

// Positions in a page with dynamic shapes. Every page size is a multiple of it.
#define PAGE_SIZE_STEP 64

// A static cache is as large as the context from the start, so it is not sized to a whole book.
#define STATIC_CONTEXT_LENGTH 4096

void trv_model_options_init_sized(trv_model_options *options, size_t size) {
    trv_model_options defaults = {.size = sizeof defaults,
                                  .kv_dtype = TRV_F16,
                                  .prefill_lengths = TRV_INTS(32, 128, 512),
                                  .activation_dtype = TRV_F32,
                                  .device_steps = 1};
    trv_options_fill(options, size, &defaults);
}

// A device compiles once for each shape, so its shapes are static.
static trv_status settle_for_device(const trv_session *session, trv_model_options *options) {
    TRV_REQUIRE(options->activation_dtype == TRV_F32 || options->activation_dtype == TRV_F16,
                TRV_INVALID_ARGUMENT, "expected activations of f32 or f16, found %s",
                trv_dtype_name(options->activation_dtype));
    TRV_REQUIRE(options->device_steps >= 1 && options->device_steps <= TRV_LIMIT_DRAFT_LENGTH,
                TRV_OUT_OF_RANGE, "expected 1 to %d steps on the device, found %zu",
                TRV_LIMIT_DRAFT_LENGTH, options->device_steps);

    const trv_device_info *device = trv_session_get_device_info(session);
    if (!device->is_host) {
        TRV_REQUIRE(options->shapes != TRV_SHAPES_DYNAMIC, TRV_UNSUPPORTED,
                    "device %s needs static shapes", device->name);
        options->shapes = TRV_SHAPES_STATIC;
    }
    return TRV_OK;
}

trv_status trv_check_weight_dtype(trv_dtype dtype) {
    TRV_REQUIRE(dtype == TRV_DTYPE_NONE ||
                    (trv_dtype_is(dtype, TRV_KIND_FLOAT | TRV_KIND_QUANTIZED) && dtype != TRV_F64),
                TRV_INVALID_ARGUMENT,
                "expected a weight type of f32, f16, bf16 or a quantized one, found %s",
                trv_dtype_name(dtype));
    return TRV_OK;
}

trv_status trv_model_options_copy(const trv_session *session, const trv_model_options *given,
                                  trv_model_options *out_options) {
    trv_model_options options;
    trv_model_options_init(&options);
    TRV_TRY(trv_options_copy(&options, given));

    TRV_REQUIRE((unsigned)options.shapes <= TRV_SHAPES_STATIC, TRV_INVALID_ARGUMENT,
                "%d is not a shape mode", (int)options.shapes);
    TRV_REQUIRE(options.kv_dtype == TRV_F16 || options.kv_dtype == TRV_F32 ||
                    options.kv_dtype == TRV_Q8_0,
                TRV_INVALID_ARGUMENT, "expected a KV type of f32, f16 or q8_0, found %s",
                trv_dtype_name(options.kv_dtype));
    TRV_TRY(trv_check_weight_dtype(options.weight_dtype));

    const trv_ints *lengths = &options.prefill_lengths;
    TRV_REQUIRE(lengths->count >= 1 && lengths->count <= TRV_MAX_RANK, TRV_INVALID_ARGUMENT,
                "expected 1 to %d prefill lengths, found %d", TRV_MAX_RANK, lengths->count);
    for (int i = 0; i < lengths->count; i++) {
        TRV_REQUIRE(lengths->values[i] >= 1 && lengths->values[i] <= TRV_LIMIT_CONTEXT_LENGTH,
                    TRV_INVALID_ARGUMENT, "expected a prefill length from 1 to %d, found %lld",
                    TRV_LIMIT_CONTEXT_LENGTH, (long long)lengths->values[i]);
    }
    *out_options = options;
    return settle_for_device(session, out_options);
}

trv_status trv_settle_context_length(size_t most, size_t preferred, size_t *length) {
    most = TRV_MIN(most, TRV_LIMIT_CONTEXT_LENGTH);
    TRV_REQUIRE(most > 0, TRV_INVALID_ARGUMENT, "the model's context length is 0");
    TRV_REQUIRE(*length <= most, TRV_OUT_OF_RANGE,
                "a context of %zu tokens was asked for, and the model's limit is %zu", *length,
                most);
    *length = *length ? *length : TRV_MIN(most, preferred);
    return TRV_OK;
}

trv_status trv_model_options_resolve(const trv_session *session, const trv_model_options *given,
                                     size_t trained_length, trv_model_options *out_options,
                                     size_t *out_page_size) {
    TRV_REQUIRE_ARGUMENT(session);
    TRV_TRY(trv_model_options_copy(session, given, out_options));
    if (out_options->shapes == TRV_SHAPES_AUTOMATIC) {
        out_options->shapes = TRV_SHAPES_DYNAMIC;
    }

    bool is_static = out_options->shapes == TRV_SHAPES_STATIC;
    TRV_TRY(trv_settle_context_length(trained_length, is_static ? STATIC_CONTEXT_LENGTH : SIZE_MAX,
                                      &out_options->context_length));
    *out_page_size = trv_round_up(is_static ? out_options->context_length : 1, PAGE_SIZE_STEP);
    return TRV_OK;
}
