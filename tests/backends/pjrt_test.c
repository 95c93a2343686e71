// The PJRT back end's errors, on a mock that fails where it is told to. With a real plugin in
// TRIVET_TEST_DEVICE, also what only shows from between the two.
#include <string.h>

#include "backends/pjrt/plugin.h"
#include "support/graph.h"

static struct {
    trv_pjrt_slot failing;
    int live; // Buffers and executables.
    int calls;
    trv_pjrt_function *real_upload;
    size_t large_uploads;
} mock;

#define HANDLE ((void *)&mock)

static trv_pjrt_error *answer(trv_pjrt_slot slot, int made) {
    mock.calls++;
    mock.live += slot == mock.failing ? 0 : made;
    return slot == mock.failing ? HANDLE : NULL;
}

static trv_pjrt_error *succeed(void *arguments) {
    (void)arguments;
    return NULL;
}

static void destroy_error(void *arguments) {
    (void)arguments;
}

static void describe_error(void *arguments) {
    trv_pjrt_Error_Message_Args *get = arguments;
    get->message = "the device is on fire\nand here is the whole program";
    get->message_size = strlen(get->message);
}

static trv_pjrt_error *list_devices(void *arguments) {
    static trv_pjrt_device *const devices[] = {HANDLE};
    trv_pjrt_Client_AddressableDevices_Args *list = arguments;
    list->addressable_devices = devices;
    list->num_addressable_devices = 1;
    return NULL;
}

static trv_pjrt_error *compile(void *arguments) {
    ((trv_pjrt_Client_Compile_Args *)arguments)->executable = HANDLE;
    return answer(TRV_PJRT_Client_Compile, 1);
}

static trv_pjrt_error *upload(void *arguments) {
    ((trv_pjrt_Client_BufferFromHostBuffer_Args *)arguments)->buffer = HANDLE;
    return answer(TRV_PJRT_Client_BufferFromHostBuffer, 1);
}

static trv_pjrt_error *execute(void *arguments) {
    trv_pjrt_LoadedExecutable_Execute_Args *run = arguments;
    trv_pjrt_error *error = answer(TRV_PJRT_LoadedExecutable_Execute, 1);
    run->output_lists[0][0] = error ? NULL : HANDLE;
    run->device_complete_events[0] = error ? NULL : HANDLE;
    return error;
}

static trv_pjrt_error *await(void *arguments) {
    (void)arguments;
    return answer(TRV_PJRT_Event_Await, 0);
}

static trv_pjrt_error *download(void *arguments) {
    (void)arguments;
    return answer(TRV_PJRT_Buffer_ToHostBuffer, 0);
}

static trv_pjrt_error *destroy(void *arguments) {
    (void)arguments;
    return answer(TRV_PJRT_Buffer_Destroy, -1);
}

#define PUT(api, name, function) ((api).functions[TRV_PJRT_##name] = (void (*)(void))(function))

static trv_pjrt_Api mock_api(void) {
    trv_pjrt_Api api = TRV_PJRT_NEW(Api, );
    for (size_t i = 0; i < TRV_PJRT_SLOT_COUNT; i++) {
        api.functions[i] = (void (*)(void))succeed;
    }
    PUT(api, Error_Destroy, destroy_error);
    PUT(api, Error_Message, describe_error);
    PUT(api, Client_AddressableDevices, list_devices);
    PUT(api, Client_Compile, compile);
    PUT(api, Client_BufferFromHostBuffer, upload);
    PUT(api, LoadedExecutable_Execute, execute);
    PUT(api, Event_Await, await);
    PUT(api, Buffer_ToHostBuffer, download);
    PUT(api, Buffer_Destroy, destroy);
    PUT(api, LoadedExecutable_Destroy, destroy);
    return api;
}

static trv_status wrap(test_graph *test, const trv_pjrt_Api *api, void *client, void *device) {
    trv_session_release(test->session);
    return trv_session_wrap_pjrt(test->runtime, (const struct PJRT_Api *)api, client, device,
                                 &test->session);
}

static trv_executable *compile_linear(test_graph *test, trv_tensor *weights) {
    trv_builder *builder = test->builder;
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 32));
    trv_output(builder, "y", trv_linear(builder, x, trv_constant(builder, weights), NULL));
    return test_compile(test);
}

static void a_failure_of_the_plugin_is_a_status_and_leaves_no_buffer(void **state) {
    (void)state;
    const trv_pjrt_slot slots[] = {TRV_PJRT_Client_BufferFromHostBuffer, TRV_PJRT_Client_Compile,
                                   TRV_PJRT_LoadedExecutable_Execute, TRV_PJRT_Event_Await,
                                   TRV_PJRT_Buffer_ToHostBuffer};
    trv_pjrt_Api api = mock_api();
    for (size_t i = 0; i < 5; i++) {
        test_graph *test = test_graph_start(1);
        assert_ok(wrap(test, &api, HANDLE, NULL));
        trv_tensor *x = test_random(test, TRV_TYPE(TRV_F32, 32, 32));
        trv_executable *linear = compile_linear(test, test_random(test, *trv_tensor_type(x)));

        mock.failing = slots[i];
        trv_status status = trv_executable_run(linear, &x, 1, &x, 1, NULL);
        assert_null(strchr(trv_status_message(status), '\n'));
        assert_fails(status, TRV_SYSTEM_ERROR, "the device is on fire");

        mock.failing = TRV_PJRT_SLOT_COUNT;
        assert_ok(trv_executable_run(linear, &x, 1, &x, 1, NULL));
        test_graph_end(test);
        assert_int_equal(mock.live, 0);
    }
}

static void a_wrong_run_never_reaches_the_plugin(void **state) {
    (void)state;
    trv_pjrt_Api api = mock_api();
    test_graph *test = test_graph_start(1);
    assert_ok(wrap(test, &api, HANDLE, HANDLE));
    trv_tensor *wrong[] = {test_random(test, TRV_TYPE(TRV_F32, 32, 2)),
                           test_random(test, TRV_TYPE(TRV_I32, 2, 32)),
                           test_random(test, TRV_TYPE(TRV_F32, 2, 32))};
    trv_executable *linear = compile_linear(test, wrong[2]);

    mock.calls = 0;
    trv_tensor *output = NULL;
    assert_fails(trv_executable_run(linear, wrong, 1, &output, 1, NULL), TRV_INVALID_ARGUMENT,
                 "f32[32,2]");
    assert_fails(trv_executable_run(linear, wrong + 1, 1, &output, 1, NULL), TRV_INVALID_ARGUMENT,
                 "i32[2,32]");
    assert_fails(trv_executable_run(linear, wrong, 2, &output, 1, NULL), TRV_INVALID_ARGUMENT,
                 "expected 1 inputs");
    assert_fails(trv_executable_run(linear, wrong + 2, 1, wrong, 1, NULL), TRV_INVALID_ARGUMENT,
                 "bound to it");
    assert_int_equal(mock.calls, 0);
    test_graph_end(test);
}

static void an_unusable_plugin_or_device_is_refused(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_pjrt_Api api = mock_api();
    assert_fails(wrap(test, &api, HANDLE, &api), TRV_INVALID_ARGUMENT, "none of the 1");
    api.header.struct_size = offsetof(trv_pjrt_Api, functions[TRV_PJRT_Buffer_ToHostBuffer]);
    assert_fails(wrap(test, &api, HANDLE, NULL), TRV_UNSUPPORTED, "lacks PJRT_Buffer_ToHostBuffer");
    api.pjrt_api_version.major_version = 1;
    assert_fails(wrap(test, &api, HANDLE, NULL), TRV_UNSUPPORTED, "found 1.0");

    const char *unknown[] = {"", "gpu", "cuda:", "cuda:-1", "cuda:x", "pjrt:", "cpu:0"};
    for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++) {
        assert_fails(trv_session_open(test->runtime, unknown[i], &test->session), TRV_NOT_FOUND,
                     "unknown device");
    }
    assert_fails(trv_session_open(test->runtime, "pjrt:absent.so:2", &test->session), TRV_NOT_FOUND,
                 "there is no plugin at absent.so");
    test_graph_end(test);
}

static void all_that_cannot_be_written_is_listed_at_once(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, 32));
    const char *names[] = {"beep", "flash", "beep"};
    for (size_t i = 0; i < 3; i++) {
        trv_custom_op *op = NULL;
        trv_custom_op_options options = {sizeof options, names[i], .run = do_nothing};
        assert_ok(trv_custom_op_create(test->runtime, &options, &op));
        trv_custom(builder, op, NULL, 0, &x, 1, NULL, 0);
        trv_custom_op_release(op);
    }
    trv_output(builder, "y", trv_convert(builder, trv_convert(builder, x, TRV_Q8_0), TRV_F32));

    trv_module *module = NULL;
    trv_tensor *text = NULL;
    assert_ok(trv_module_from_function(test_finish(test), &module));
    assert_fails(trv_module_export(module, "stablehlo", NULL, &text), TRV_UNSUPPORTED,
                 "cannot express: custom op beep, custom op flash, convert of quantized");
    trv_module_release(module);
    test_graph_end(test);
}

static trv_pjrt_error *count_upload(void *arguments) {
    mock.large_uploads += ((trv_pjrt_Client_BufferFromHostBuffer_Args *)arguments)->dims[0] == 999;
    return mock.real_upload(arguments);
}

static void the_last_device_of_a_wrapped_client_gets_each_weight_once(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    const trv_pjrt_Api *real = NULL;
    assert_ok(trv_pjrt_load_plugin(&test->arena, test_device() + 5, &real));
    trv_pjrt_Client_Create_Args own = TRV_PJRT_NEW(Client_Create_Args, );
    assert_ok(trv_pjrt_call(real, TRV_PJRT_Client_Create, &own));
    trv_pjrt_Client_AddressableDevices_Args list =
        TRV_PJRT_NEW(Client_AddressableDevices_Args, .client = own.client);
    assert_ok(trv_pjrt_call(real, TRV_PJRT_Client_AddressableDevices, &list));

    trv_pjrt_Api spy = *real;
    mock.real_upload = (trv_pjrt_function *)real->functions[TRV_PJRT_Client_BufferFromHostBuffer];
    PUT(spy, Client_BufferFromHostBuffer, count_upload);
    assert_ok(
        wrap(test, &spy, own.client, list.addressable_devices[list.num_addressable_devices - 1]));

    trv_tensor *weights = test_random(test, TRV_TYPE(TRV_BF16, 999, 32));
    trv_executable *twins[] = {compile_linear(test, weights), compile_linear(test, weights)};
    for (int64_t rows = 1; rows <= 3; rows++) {
        trv_tensor *x = test_random(test, TRV_TYPE(TRV_F32, rows, 32));
        trv_tensor *y = NULL;
        assert_ok(trv_executable_run(twins[rows % 2], &x, 1, &y, 1, NULL));
        double expected = 0;
        for (size_t i = 0; i < 32; i++) {
            expected += element_of(x, i) * element_of(weights, i);
        }
        assert_near(element_of(test_on_host(test, test_adopt(test, y)), 0), expected, 1e-5);
    }
    assert_int_equal(mock.large_uploads, 1);

    test_graph_end(test);
    assert_ok(trv_pjrt_call(real, TRV_PJRT_Client_AddressableDevices, &list));
    TRV_PJRT_DESTROY(real, Client, .client = own.client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_of_the_plugin_is_a_status_and_leaves_no_buffer),
        cmocka_unit_test(a_wrong_run_never_reaches_the_plugin),
        cmocka_unit_test(an_unusable_plugin_or_device_is_refused),
        cmocka_unit_test(all_that_cannot_be_written_is_listed_at_once),
        cmocka_unit_test(the_last_device_of_a_wrapped_client_gets_each_weight_once),
    };

    // The last test needs a real plugin, which test_conformance.py gives it.
    size_t count = sizeof tests / sizeof *tests - (strncmp(test_device(), "pjrt:", 5) != 0);
    return _cmocka_run_group_tests("tests", tests, count, NULL, NULL);
}
