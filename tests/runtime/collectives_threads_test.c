// Collectives among ranks that are threads. tests/mpi compares them with NumPy, over MPI.
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "ir/module.h"
#include "support/graph.h"
#include "support/ranks.h"

typedef trv_value *graph_of(trv_builder *builder, trv_value *x, const test_rank *self);

// Everything that one rank's run of a graph makes.
typedef struct trial {
    trv_tensor *input;
    trv_tensor *output;
    trv_module *module;
    trv_executable *executable;
} trial;

static void end_trial(trial *run) {
    trv_tensor_release(run->input);
    trv_tensor_release(run->output);
    trv_module_release(run->module);
    trv_executable_release(run->executable);
}

// Sums of these round differently in each order.
static float element_for(size_t rank, size_t index) {
    uint64_t seed = rank << 32 | index;
    return random_float(&seed) * (float)(1 << random_below(&seed, 16));
}

static trv_status make_input(const test_rank *self, trv_type type, trv_tensor **out_input) {
    TRV_TRY(trv_tensor_create(self->runtime, type, NULL, 0, out_input));
    for (size_t i = 0; i < trv_type_elements(&type); i++) {
        ((float *)(*out_input)->data)[i] = element_for(self->rank, i);
    }
    return TRV_OK;
}

// The function's first dimension is a symbol, and it goes through JSON.
static trv_status run_graph(const test_rank *self, graph_of *build, trv_type type, trial *run) {
    TRV_TRY(make_input(self, type, &run->input));
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(self->runtime, &builder));
    type.dims[0] = trv_builder_symbol(builder);
    trv_output(builder, NULL, build(builder, trv_input(builder, NULL, type), self));

    trv_module *module = NULL;
    trv_tensor *text = NULL;
    trv_status status = trv_module_of_builder(builder, &module);
    status = status ? status : trv_module_export(module, "json", NULL, &text);
    status = status ? status
                    : trv_module_parse(self->runtime, text->data, text->size, NULL, &run->module);
    trv_tensor_release(text);
    trv_module_release(module);
    trv_builder_release(builder);
    TRV_TRY(status);

    TRV_TRY(trv_session_compile(self->session, run->module, NULL, &run->executable));
    return trv_executable_run(run->executable, &run->input, 1, &run->output, 1, NULL);
}

typedef struct scenario {
    graph_of *build;
    trv_type type;
    trv_status (*check)(test_rank *self, trial *run);
} scenario;

static trv_status play(test_rank *self, void *context) {
    const scenario *scene = context;
    trial run = {0};
    trv_status status = run_graph(self, scene->build, scene->type, &run);
    status = status || !scene->check ? status : scene->check(self, &run);
    end_trial(&run);
    return status;
}

static float sum_of_ranks(size_t rank_count, size_t index) {
    float sum = element_for(0, index);
    for (size_t rank = 1; rank < rank_count; rank++) {
        sum += element_for(rank, index);
    }
    return sum;
}

static trv_value *sum(trv_builder *builder, trv_value *x, const test_rank *self) {
    (void)self;
    return trv_all_reduce(builder, TRV_REDUCE_SUM, x);
}

static trv_status check_sum(test_rank *self, trial *run) {
    size_t allocations = self->watched.made;
    TRV_TRY(trv_executable_run(run->executable, &run->input, 1, &run->output, 1, NULL));
    RANK_CHECK(self->watched.made == allocations);

    const float *found = run->output->data;
    for (size_t i = 0; i < trv_type_elements(&run->input->type); i++) {
        RANK_CHECK(found[i] == sum_of_ranks(self->rank_count, i));
    }
    return TRV_OK;
}

// The sizes are empty, within one message, cut into pieces, and past one round of pieces.
static void a_sum_goes_in_rank_order_at_every_size_and_allocates_nothing(void **state) {
    (void)state;
    static const int64_t sizes[] = {0, 1, 8192, 8193, 200003};
    for (size_t count = 1; count <= 5; count++) {
        for (size_t i = 0; i < TRV_COUNT_OF(sizes) - (count > 3); i++) {
            assert_ok(run_on_ranks(count, play,
                                   &(scenario){sum, TRV_TYPE(TRV_F32, sizes[i]), check_sum}));
        }
    }
}

// Each of the two runs sends 2 (n - 1) / n of the operand, and headers.
static trv_status check_traffic(test_rank *self, trial *run) {
    TRV_TRY(check_sum(self, run));
    size_t expected = run->input->size * 2 * 2 * 3 / 4;
    RANK_CHECK(self->round_count == 4);
    RANK_CHECK(self->byte_count > expected && self->byte_count < expected + 4096);
    return TRV_OK;
}

static void a_large_sum_sends_less_than_twice_its_operand(void **state) {
    (void)state;
    assert_ok(run_on_ranks(4, play, &(scenario){sum, TRV_TYPE(TRV_F32, 65536), check_traffic}));
}

// The results of the first two are unused, their operands are equal, and one is a constant.
static trv_value *idle_collectives(trv_builder *builder, trv_value *x, const test_rank *self) {
    sum(builder, x, self);
    sum(builder, x, self);
    trv_barrier(builder);
    trv_all_mean(builder, trv_scalar(builder, TRV_F32, 1));
    trv_value *last = trv_broadcast_from(builder, trv_neg(builder, x), self->rank_count - 1);
    return trv_neg(builder, trv_all_gather(builder, last, -1, self->rank_count));
}

static void note_kernel(void *names, const trv_kernel_report *report) {
    bool is_collective = trv_op_from_name(trv_string_of(report->kernel)) >= TRV_OP_ALL_REDUCE &&
                         trv_op_from_name(trv_string_of(report->kernel)) <= TRV_OP_BARRIER;
    trv_write_format(names, "%s ", is_collective ? report->kernel : "-");
}

static trv_status check_order(test_rank *self, trial *run) {
    trv_writer names = {&trv_system_allocator};
    trv_run_options options = {sizeof options, .kernel_ran = note_kernel, .user = &names};
    trv_status status =
        trv_executable_run(run->executable, &run->input, 1, &run->output, 1, &options);
    const char *expected =
        self->rank_count == 1
            ? "- "
            : "all_reduce all_reduce barrier all_reduce - broadcast_from all_gather - ";
    if (!status && !trv_string_is(trv_writer_string(&names), expected)) {
        status = trv_fail(TRV_CHECK_FAILED, "the kernels are %s", names.bytes.items);
    }
    trv_writer_free(&names);
    TRV_TRY(status);

    size_t width = 3 * self->rank_count;
    RANK_CHECK(trv_type_equal(&run->output->type, &TRV_TYPE(TRV_F32, 2, (int64_t)width)));
    for (size_t i = 0; i < 2 * width; i++) {
        float expected_element = element_for(self->rank_count - 1, i / width * 3 + i % 3);
        RANK_CHECK(((const float *)run->output->data)[i] == expected_element);
    }
    return TRV_OK;
}

static scenario in_order = {idle_collectives, {TRV_F32, TRV_DENSE, 2, {2, 3}}, check_order};

static void collectives_all_run_in_order_and_with_one_rank_vanish(void **state) {
    (void)state;
    assert_ok(run_on_ranks(3, play, &in_order));
    assert_ok(run_on_ranks(1, play, &in_order));
}

// Each rank counts up from its own number, and all go on until the least has reached 5.
static trv_value *loop(trv_builder *builder, trv_value *x, const test_rank *self) {
    (void)x;
    (void)self;
    trv_builder *condition = trv_region(builder);
    trv_value *least =
        trv_all_reduce(condition, TRV_REDUCE_MIN, trv_input(condition, NULL, TRV_SCALAR(TRV_I32)));
    trv_output(condition, NULL, trv_less(condition, least, trv_integer(condition, TRV_I32, 5)));

    trv_builder *body = trv_region(builder);
    trv_value *count = trv_input(body, NULL, TRV_SCALAR(TRV_I32));
    trv_barrier(body);
    trv_output(body, NULL, trv_add(body, count, trv_integer(body, TRV_I32, 1)));

    trv_value *carried = trv_own_rank(builder);
    trv_while(builder, condition, body, &carried, 1, &carried);
    return carried;
}

static trv_status check_loop(test_rank *self, trial *run) {
    RANK_CHECK(*(const int32_t *)run->output->data == 5 + (int32_t)self->rank);
    RANK_CHECK(self->round_count == 6 + 5);
    return TRV_OK;
}

static void a_loop_may_hold_collectives(void **state) {
    (void)state;
    assert_ok(run_on_ranks(3, play, &(scenario){loop, TRV_TYPE(TRV_F32, 1), check_loop}));
}

// Rank r keeps r + 1 elements. All double theirs until the longest has 8, and add up the lengths.
static trv_value *growing_loop(trv_builder *builder, trv_value *x, const test_rank *self) {
    (void)self;
    trv_value *places = trv_iota(builder, TRV_TYPE(TRV_I32, trv_value_type(x)->dims[0]), 0);
    x = trv_compress(builder, x, trv_less_equal(builder, places, trv_own_rank(builder)), 0);

    trv_builder *condition = trv_region(builder);
    trv_value *own = trv_input(condition, NULL, TRV_TYPE(TRV_F32, TRV_DIM_UNKNOWN));
    trv_value *longest = trv_all_reduce(condition, TRV_REDUCE_MAX,
                                        trv_dim_to_value(condition, trv_value_type(own)->dims[0]));
    trv_output(condition, NULL, trv_less(condition, longest, trv_integer(condition, TRV_I64, 8)));

    trv_builder *body = trv_region(builder);
    own = trv_input(body, NULL, TRV_TYPE(TRV_F32, TRV_DIM_UNKNOWN));
    trv_barrier(body);
    trv_output(body, NULL, trv_concat(body, (trv_value *[]){own, own}, 2, 0));
    trv_while(builder, condition, body, &x, 1, &x);

    trv_value *total = sum(builder, trv_dim_to_value(builder, trv_value_type(x)->dims[0]), self);
    return trv_iota(builder, TRV_TYPE(TRV_I32, trv_value_to_dim(builder, total)), 0);
}

static trv_status check_growing_loop(test_rank *self, trial *run) {
    RANK_CHECK(trv_type_equal(&run->output->type, &TRV_TYPE(TRV_I32, 4 + 8 + 12)));
    RANK_CHECK(self->round_count == 3 + 2 + 1);
    return TRV_OK;
}

static void shapes_may_depend_on_the_data_of_all_ranks(void **state) {
    (void)state;
    scenario scene = {growing_loop, TRV_TYPE(TRV_F32, 5), check_growing_loop};
    assert_ok(run_on_ranks(3, play, &scene));
}

static trv_status stop(void *user) {
    (void)user;
    return trv_status_create(TRV_CANCELLED, "enough");
}

static trv_status run_again(trial *run, bool stops) {
    trv_run_options options;
    trv_run_options_init(&options);
    options.poll = stops ? stop : NULL;
    trv_status status =
        trv_executable_run(run->executable, &run->input, 1, &run->output, 1, &options);
    return stops ? expect_error(status, "enough") : status;
}

// All ranks may stop together, and one may if they then agree.
static trv_status stop_runs(test_rank *self, trial *run) {
    TRV_TRY(run_again(run, true));
    TRV_TRY(run_again(run, false));

    TRV_TRY(self->rank == 1 ? run_again(run, true) : TRV_OK);
    TRV_TRY(trv_communicator_agree(self->communicator, "a step", TRV_OK));
    TRV_TRY(run_again(run, false));

    TRV_TRY(self->rank == 1 ? run_again(run, true) : TRV_OK);
    return expect_error(run_again(run, false), "a run has failed on rank 1");
}

static void a_rank_that_goes_on_after_a_failed_run_is_out_of_step(void **state) {
    (void)state;
    assert_fails(run_on_ranks(2, play, &(scenario){sum, TRV_TYPE(TRV_F32, 3), stop_runs}),
                 TRV_INVALID_ARGUMENT, "a run has failed on rank 1");
}

// Only rank 0 keeps the first result, and only it reads before the end.
static trv_status use_stream(test_rank *self, trv_stream *stream, trial *run) {
    trv_builder *builder = trv_stream_builder(stream);
    TRV_TRY(make_input(self, TRV_TYPE(TRV_F32, 4), &run->input));
    trv_value *x = trv_constant(builder, run->input);

    size_t scope = trv_scope_begin(builder);
    trv_value *gathered = trv_all_gather(builder, x, 0, self->rank_count);
    trv_scope_end(builder, scope, self->rank == 0 ? gathered : NULL);
    TRV_TRY(self->rank == 0 ? trv_stream_flush(stream) : TRV_OK);

    trv_barrier(builder);
    TRV_TRY(trv_stream_read(stream, sum(builder, x, self), &run->output));
    TRV_TRY(trv_stream_flush(stream));
    RANK_CHECK(((const float *)run->output->data)[3] == sum_of_ranks(self->rank_count, 3));
    RANK_CHECK(self->round_count == 3);
    return TRV_OK;
}

static trv_status fail_to_run(const trv_custom_call *call) {
    (void)call;
    return trv_status_create(TRV_NOT_FOUND, "no data");
}

// Rank 1 skips the first sum, and its second has the same type.
static trv_status skip_in_stream(test_rank *self, trv_stream *stream, trial *run) {
    trv_builder *builder = trv_stream_builder(stream);
    trv_value *x = trv_scalar(builder, TRV_F32, 1);
    trv_value *first = x;
    if (self->rank == 1) {
        trv_custom_op *op = NULL;
        trv_custom_op_options options = {sizeof options, "read", infer_same, fail_to_run};
        TRV_TRY(trv_custom_op_create(self->runtime, &options, &op));
        trv_custom(builder, op, NULL, 0, &x, 1, &first, 1);
        trv_custom_op_release(op);
    }

    first = sum(builder, first, self);
    sum(builder, x, self);
    return expect_error(trv_stream_read(stream, first, &run->output), "no data");
}

static trv_status play_stream(test_rank *self, void *skips) {
    trv_stream *stream = NULL;
    trial run = {0};
    TRV_TRY(trv_stream_create(self->session, NULL, &stream));
    trv_status status = (skips ? skip_in_stream : use_stream)(self, stream, &run);
    end_trial(&run);
    trv_stream_release(stream);
    return status;
}

static void a_stream_runs_collectives_whose_results_it_drops(void **state) {
    (void)state;
    assert_ok(run_on_ranks(3, play_stream, NULL));
}

static void a_stream_that_skips_a_collective_tells_the_other_ranks(void **state) {
    (void)state;
    assert_fails(run_on_ranks(2, play_stream, &(bool){true}), TRV_NOT_FOUND,
                 "rank 1: read: no data");
}

static trv_status broadcast_gigabytes(test_rank *self, void *context) {
    (void)context;
    size_t size = (size_t)INT32_MAX + 100;
    char *bytes = calloc(size, 1);
    RANK_CHECK(bytes);
    bytes[size - 1] = (char)(self->rank + 1);
    trv_status status = trv_communicator_broadcast(self->communicator, 0, bytes, size);
    char last = bytes[size - 1];
    free(bytes);
    TRV_TRY(status);
    RANK_CHECK(last == 1);
    return TRV_OK;
}

static void a_value_may_have_more_bytes_than_an_int_counts(void **state) {
    (void)state;
    assert_ok(run_on_ranks(2, broadcast_gigabytes, NULL));
}

static trv_value *uneven_shapes(trv_builder *builder, trv_value *x, const test_rank *self) {
    return sum(builder, self->rank == 2 ? trv_slice_axis(builder, x, 0, 0, 2) : x, self);
}

static trv_value *uneven_ops(trv_builder *builder, trv_value *x, const test_rank *self) {
    return self->rank == 1 ? trv_broadcast_from(builder, x, 0) : sum(builder, x, self);
}

static trv_value *one_too_few(trv_builder *builder, trv_value *x, const test_rank *self) {
    return self->rank == 1 ? x : sum(builder, x, self);
}

static trv_value *one_fails(trv_builder *builder, trv_value *x, const test_rank *self) {
    return self->rank == 1 ? trv_all_gather(builder, x, 0, 7) : sum(builder, x, self);
}

static void ranks_out_of_step_all_get_one_error(void **state) {
    (void)state;
    static const struct {
        graph_of *build;
        const char *message;
    } cases[] = {
        {uneven_shapes,
         "rank 0 is at all_reduce add of f32[99999], and rank 2 at all_reduce add of "
         "f32[2]"},
        {uneven_ops, "and rank 1 at broadcast from rank 0 of f32[99999]"},
        {one_too_few, "and rank 1 at the end"},
        {one_fails, "rank 1: all_gather: the graph is for 7 ranks, and the job has 3"},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        assert_fails(run_on_ranks(3, play, &(scenario){cases[i].build, TRV_TYPE(TRV_F32, 99999)}),
                     TRV_INVALID_ARGUMENT, cases[i].message);
    }
}

static trv_status recover(test_rank *self, void *context) {
    (void)context;
    trv_status own = self->rank > 0 ? trv_fail(TRV_NOT_FOUND, "no file %zu", self->rank) : TRV_OK;
    TRV_TRY(expect_error(trv_communicator_agree(self->communicator, "opening", own),
                         "rank 1: no file 1"));

    size_t number = 10 + self->rank;
    TRV_TRY(trv_communicator_broadcast(self->communicator, 2, &number, sizeof number));
    RANK_CHECK(number == 12);
    return expect_error(trv_communicator_broadcast(self->communicator, 3, &number, sizeof number),
                        "there is no rank 3 among 3");
}

static void ranks_go_on_after_an_error_that_they_met_at_one_stage(void **state) {
    (void)state;
    assert_ok(run_on_ranks(3, recover, NULL));
}

static trv_status refuse(void *calls, const trv_transfer *transfers) {
    (void)transfers;
    ++*(int *)calls;
    return trv_status_create(TRV_SYSTEM_ERROR, "the cable is cut");
}

static trv_status create_and_release(trv_runtime *runtime, void *context) {
    trv_communicator_options options = {sizeof options, 0,       2,
                                        refuse,         context, .allocator = &runtime->allocator};
    trv_communicator *communicator = NULL;
    TRV_TRY(trv_communicator_create(&options, &communicator));
    trv_communicator_release(communicator);
    return TRV_OK;
}

static void a_transport_that_has_failed_is_not_used_again(void **state) {
    (void)state;
    int calls = 0;
    trv_communicator *communicator = NULL;
    trv_communicator_options options = {sizeof options, 2, 2, refuse, &calls};
    assert_fails(trv_communicator_create(&options, &communicator), TRV_OUT_OF_RANGE, "rank 2 of 2");
    options.rank = 1;
    assert_ok(trv_communicator_create(&options, &communicator));

    for (int i = 0; i < 2; i++) {
        assert_fails(trv_communicator_agree(communicator, "", TRV_OK), TRV_SYSTEM_ERROR,
                     "rank 1: the cable is cut");
    }
    assert_int_equal(calls, 1);
    trv_communicator_release(communicator);
}

static void wrong_operands_are_refused(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = test_input(test, test_random(test, TRV_TYPE(TRV_I32, 2)));

    trv_all_mean(builder, x);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "a mean is a sum of floats");
    trv_all_gather(builder, x, 1, 2);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "axis");
    trv_all_gather(builder, x, 0, 0);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "1 to 1024 ranks, found 0");
    trv_all_reduce(builder, TRV_REDUCE_XOR, trv_convert(builder, x, TRV_F32));
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "does not take f32");
    test_graph_end(test);
}

// A model's share of a quantized matrix is cut like this, and then packed. Here it is run.
static void whole_blocks_can_be_cut_from_quantized_rows(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 5, 128)));
    trv_value *blocks = trv_convert(builder, x, TRV_Q4_0);
    trv_slice(builder, blocks, TRV_INTS(0, 16), TRV_INTS(5, 48), TRV_NO_INTS);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "whole blocks");

    trv_ints starts = TRV_INTS(1, 32);
    trv_ints limits = TRV_INTS(4, 96);
    trv_value *cuts[] = {
        trv_convert(builder, trv_slice(builder, blocks, starts, limits, TRV_NO_INTS), TRV_F32),
        trv_slice(builder, trv_convert(builder, blocks, TRV_F32), starts, limits, TRV_NO_INTS),
    };
    trv_tensor *results[2];
    test_run_all(test, cuts, 2, results);
    assert_same_bits(results[0], results[1]);
    test_graph_end(test);
}

static void a_rank_that_runs_out_of_memory_leaves_none_waiting(void **state) {
    (void)state;
    fail_each_allocation(create_and_release, NULL);
    fail_each_allocation_of_a_rank(play, &in_order);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sum_goes_in_rank_order_at_every_size_and_allocates_nothing),
        cmocka_unit_test(a_large_sum_sends_less_than_twice_its_operand),
        cmocka_unit_test(collectives_all_run_in_order_and_with_one_rank_vanish),
        cmocka_unit_test(a_loop_may_hold_collectives),
        cmocka_unit_test(shapes_may_depend_on_the_data_of_all_ranks),
        cmocka_unit_test(a_rank_that_goes_on_after_a_failed_run_is_out_of_step),
        cmocka_unit_test(a_stream_runs_collectives_whose_results_it_drops),
        cmocka_unit_test(a_stream_that_skips_a_collective_tells_the_other_ranks),
        cmocka_unit_test(ranks_out_of_step_all_get_one_error),
        cmocka_unit_test(ranks_go_on_after_an_error_that_they_met_at_one_stage),
        cmocka_unit_test(a_transport_that_has_failed_is_not_used_again),
        cmocka_unit_test(wrong_operands_are_refused),
        cmocka_unit_test(whole_blocks_can_be_cut_from_quantized_rows),
        cmocka_unit_test(a_rank_that_runs_out_of_memory_leaves_none_waiting),
    };
    const struct CMUnitTest long_tests[] = {
        cmocka_unit_test(a_value_may_have_more_bytes_than_an_int_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (test_is_full() ? cmocka_run_group_tests(long_tests, NULL, NULL) : 0);
}
