#include <math.h>

#include "base/arithmetic.h"
#include "runtime/stream/stream.h"
#include "support/graph.h"

// A stream whose observer writes down what it sees.
typedef struct eager {
    test_graph *test;
    trv_stream *stream;
    trv_builder *g;
    trv_writer registered;
    trv_writer blocks;
    size_t kernel_count;
    trv_module *last_mul;
} eager;

static void write_op(trv_writer *log, const trv_recorded_op *op) {
    static const char *const uses[] = {"r", "rw", "new"};
    trv_write_text(log, op->name);
    for (size_t i = 0; i < op->input_count + op->output_count; i++) {
        const trv_operand *operand =
            i < op->input_count ? &op->inputs[i] : &op->outputs[i - op->input_count];
        trv_write_format(log, " %d%s", (int)operand->id, uses[operand->use]);
    }
    trv_write_text(log, "; ");
}

static void note_registered(void *user, const trv_recorded_op *op) {
    eager *self = user;
    write_op(&self->registered, op);
    if (strcmp(op->name, "mul") == 0) {
        trv_module_release(self->last_mul);
        assert_ok(trv_recorded_op_to_module(op, &self->last_mul));
    }
}

static void note_block(void *user, const trv_recorded_op *ops, size_t count) {
    for (size_t i = 0; i < count; i++) {
        write_op(&((eager *)user)->blocks, &ops[i]);
    }
}

static void note_end(void *user, trv_status status) {
    trv_write_text(&((eager *)user)->blocks, status ? "failed|" : "ran|");
}

static void note_kernel(void *user, const trv_kernel_report *report) {
    (void)report;
    ((eager *)user)->kernel_count++;
}

static void start(eager *self, size_t queue_limit) {
    test_graph *test = test_graph_start(2);
    *self =
        (eager){test, .registered = {&test->arena.allocator}, .blocks = {&test->arena.allocator}};
    trv_stream_options options = {
        sizeof options, queue_limit, note_registered, note_block, note_end, note_kernel, self};
    assert_ok(trv_stream_create(test->session, &options, &self->stream));
    self->g = trv_stream_builder(self->stream);
}

static void end(eager *self) {
    trv_module_release(self->last_mul);
    trv_stream_release(self->stream);
    test_graph_end(self->test);
}

static trv_tensor *value_of(eager *self, trv_value *value) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_stream_read(self->stream, value, &tensor));
    return test_adopt(self->test, tensor);
}

static trv_value *vector(eager *self, const double *elements, size_t count) {
    return trv_constant(
        self->g, test_tensor(self->test, TRV_TYPE(TRV_F32, (int64_t)count), elements, count));
}

// Releases the module.
static trv_tensor *run_through_json(test_graph *test, trv_module *module,
                                    const trv_load_options *options, trv_tensor *const *inputs,
                                    size_t count) {
    trv_tensor *json = NULL;
    assert_ok(trv_module_export(module, "json", NULL, &json));
    trv_module_release(module);
    assert_ok(trv_module_parse(test->runtime, test_adopt(test, json)->data, json->size, options,
                               &module));

    trv_tensor *result = NULL;
    assert_ok(trv_executable_run(test_compile_function(test, trv_module_find(module, NULL)), inputs,
                                 count, &result, 1, NULL));
    trv_module_release(module);
    return test_adopt(test, result);
}

static void the_observer_sees_one_fused_block_with_final_statuses(void **state) {
    (void)state;
    eager self;
    start(&self, 100);
    trv_builder *g = self.g;
    trv_value *a = vector(&self, ELEMENTS(1, -2, 3, -4));
    size_t scope = trv_scope_begin(g);
    trv_value *product = trv_mul(g, a, vector(&self, ELEMENTS(5, 6, 7, 8)));
    trv_value *y =
        trv_scope_end(g, scope, trv_relu(g, trv_add(g, product, trv_scalar(g, TRV_F32, 1))));
    assert_true(trv_string_starts_with(trv_writer_string(&self.registered),
                                       "init 1new; init 2new; mul 1r 2r 3new; init 4new; broadcast "
                                       "4r 5new; add 3r 5r 6new; drop 5rw; "));
    assert_int_equal(self.blocks.bytes.count, 0);

    assert_elements(value_of(&self, y), TRV_TYPE(TRV_F32, 4), ELEMENTS(6, 0, 22, 0));
    assert_int_equal(self.kernel_count, 1);
    assert_string_equal(self.blocks.bytes.items,
                        "init 1new; init 2new; init 4new; init 7new; mul 1r 2rw 3new; drop 2rw; "
                        "broadcast 4rw 5new; drop 4rw; add 3rw 5rw 6new; drop 3rw; drop 5rw; "
                        "broadcast 7rw 8new; drop 7rw; max 6rw 8rw 9new; drop 6rw; drop 8rw; ran|");

    trv_tensor *input = value_of(&self, y);
    assert_string_equal(trv_module_find(self.last_mul, NULL)->output_ports[0].name, "t3");
    assert_elements(run_through_json(self.test, trv_module_retain(self.last_mul), NULL,
                                     (trv_tensor *[]){input, input}, 2),
                    TRV_TYPE(TRV_F32, 4), ELEMENTS(36, 0, 484, 0));
    end(&self);
}

static const void *address_of(eager *self, trv_value *value) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_stream_read(self->stream, value, &tensor));
    const void *address = tensor->data;
    trv_tensor_release(tensor);
    return address;
}

// Releases `x`, and gives a retained value.
static trv_value *negate_last_use(eager *self, trv_value *x) {
    size_t scope = trv_scope_begin(self->g);
    trv_value *y = trv_value_retain(trv_neg(self->g, x));
    trv_scope_end(self->g, scope, NULL);
    trv_value_release(x);
    return y;
}

static void a_last_use_is_overwritten_unless_its_tensor_is_held(void **state) {
    (void)state;
    eager self;
    start(&self, 100);
    trv_value *x =
        negate_last_use(&self, trv_value_retain(trv_full(self.g, TRV_TYPE(TRV_F32, 50000), 2)));
    const void *address = address_of(&self, x);
    for (int i = 0; i < 3; i++) {
        x = negate_last_use(&self, x);
        assert_ptr_equal(address_of(&self, x), address);
    }

    trv_tensor *held = value_of(&self, x);
    x = negate_last_use(&self, x);
    assert_true(element_of(value_of(&self, x), 49999) == -2 && element_of(held, 49999) == 2);

    // A retained value outlives the stream's own handle.
    trv_stream_release(self.stream);
    trv_value_release(x);
    test_graph_end(self.test);
}

static void a_loop_compiles_once_whatever_its_scalars_and_sizes(void **state) {
    (void)state;
    eager self;
    start(&self, 100);
    trv_builder *g = self.g;
    for (int64_t size = 2; size < 30; size++) {
        size_t scope = trv_scope_begin(g);
        trv_value *x = trv_constant(g, test_random(self.test, TRV_TYPE(TRV_I32, size, size + 50)));
        trv_value *ones = trv_add(g, trv_sub(g, x, x), trv_integer(g, TRV_I32, size));
        trv_value *total =
            trv_reduce(g, TRV_REDUCE_SUM, trv_concat(g, (trv_value *[]){ones, ones}, 2, 1),
                       TRV_INTS(0, 1), false);
        assert_true(element_of(value_of(&self, trv_scope_end(g, scope, total)), 0) ==
                    2 * size * size * (size + 50));
    }
    assert_int_equal(self.stream->cache.compile_count, 1);
    end(&self);
}

static void the_queue_has_a_bound_and_memory_stays_flat(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_stream *stream = NULL;
    assert_ok(trv_stream_create(test->session, NULL, &stream));
    trv_builder *g = trv_stream_builder(stream);

    trv_value *count = trv_value_retain(trv_full(g, TRV_TYPE(TRV_I32, 3), 0));
    size_t steps = test_is_full() ? 1000000 : 20000;
    size_t early = 0;
    for (size_t step = 1; step <= steps; step++) {
        size_t scope = trv_scope_begin(g);
        trv_value *next = trv_value_retain(trv_add(g, count, trv_integer(g, TRV_I32, 1)));
        trv_scope_end(g, scope, NULL);
        trv_value_release(count);
        count = next;
        early = step < 5000 ? TRV_MAX(early, test->watched.live) : early;
        assert_true(test->watched.live <= early &&
                    stream->queued_count <= stream->options.queue_limit);
    }

    trv_tensor *result = NULL;
    assert_ok(trv_stream_read(stream, count, &result));
    assert_true(element_of(test_adopt(test, result), 2) == (double)steps);
    trv_value_release(count);
    trv_stream_release(stream);
    test_graph_end(test);
}

static trv_status same_type(const trv_custom_call *call, trv_type *out_types) {
    if (call->output_count > 0) {
        out_types[0] = call->input_types[0];
    }
    return TRV_OK;
}

static trv_status pass_positive(const trv_custom_call *call) {
    if (*(const float *)call->inputs[0] < 0) {
        return trv_status_create(TRV_CHECK_FAILED, "negative");
    }
    if (call->output_count > 0) {
        memcpy(call->outputs[0], call->inputs[0], trv_type_bytes(call->input_types));
    }
    return TRV_OK;
}

static trv_custom_op *make_guard(trv_runtime *runtime) {
    trv_custom_op_options options = {sizeof options, "guard", same_type, pass_positive};
    trv_custom_op *op = NULL;
    assert_ok(trv_custom_op_create(runtime, &options, &op));
    return op;
}

static void a_failure_reaches_what_depends_on_it_and_nothing_else(void **state) {
    (void)state;
    eager self;
    start(&self, 100);
    trv_builder *g = self.g;
    trv_custom_op *guard = make_guard(self.test->runtime);
    trv_value *before = trv_neg(g, vector(&self, ELEMENTS(1, 2)));
    trv_value *failed = NULL;
    trv_custom(g, guard, NULL, 0, &before, 1, &failed, 1);
    trv_value *dependent = trv_add(g, trv_exp(g, failed), before);
    trv_value *unrelated = trv_mul(g, before, before);

    trv_tensor *tensor = NULL;
    assert_fails(trv_stream_read(self.stream, dependent, &tensor), TRV_CHECK_FAILED,
                 "guard: negative");
    assert_fails(trv_stream_read(self.stream, trv_abs(g, failed), &tensor), TRV_CHECK_FAILED,
                 "guard: negative");
    assert_elements(value_of(&self, unrelated), TRV_TYPE(TRV_F32, 2), ELEMENTS(1, 4));
    assert_null(strstr(self.blocks.bytes.items, "exp"));
    assert_ok(trv_stream_flush(self.stream));

    trv_custom(g, guard, NULL, 0, &before, 1, NULL, 0);
    assert_fails(trv_stream_flush(self.stream), TRV_CHECK_FAILED, "guard: negative");
    trv_custom_op_release(guard);
    end(&self);
}

static void a_failure_that_no_value_holds_reaches_the_flush(void **state) {
    (void)state;
    eager self;
    start(&self, 100);
    trv_builder *g = self.g;
    trv_custom_op *guard = make_guard(self.test->runtime);

    for (int ends_in_effect = 0; ends_in_effect < 2; ends_in_effect++) {
        size_t scope = trv_scope_begin(g);
        trv_value *x = vector(&self, ELEMENTS(-1));
        trv_custom(g, guard, NULL, 0, &x, 1, &x, 1);
        x = trv_exp(g, x);
        if (ends_in_effect) {
            trv_custom(g, guard, NULL, 0, &x, 1, NULL, 0);
        }
        trv_scope_end(g, scope, NULL);
        assert_fails(trv_stream_flush(self.stream), TRV_CHECK_FAILED, "guard: negative");
        assert_ok(trv_stream_flush(self.stream));
    }
    trv_custom_op_release(guard);
    end(&self);
}

static void a_label_outlasts_a_call_during_which_the_queue_runs(void **state) {
    (void)state;
    eager self;
    start(&self, 1);
    trv_builder *inner = self.test->builder;
    trv_value *y = trv_input(inner, "x", TRV_TYPE(TRV_F32, 1));
    for (int i = 0; i < 4; i++) {
        trv_builder_label(inner, i % 2 ? "a label of the function" : NULL);
        y = trv_add(inner, y, y);
    }
    trv_output(inner, "y", y);

    trv_value *x = vector(&self, ELEMENTS(3));
    trv_builder_label(self.g, "outer");
    trv_call(self.g, test_finish(self.test), &x, 1, &y, 1);
    assert_elements(value_of(&self, y), TRV_TYPE(TRV_F32, 1), ELEMENTS(48));
    assert_string_equal(self.g->label, "outer");
    end(&self);
}

static void regions_do_not_pile_up_in_a_loop_that_never_reads(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_stream *stream = NULL;
    trv_stream_options options = {sizeof options, 8};
    assert_ok(trv_stream_create(test->session, &options, &stream));
    trv_builder *g = trv_stream_builder(stream);

    trv_value *x = trv_value_retain(trv_iota(g, TRV_TYPE(TRV_I32, 3), 0));
    size_t early = 0;
    for (size_t step = 0; step < 600; step++) {
        size_t scope = trv_scope_begin(g);
        trv_value *next = NULL;
        trv_builder *branch = trv_region(g);
        trv_output(branch, NULL, trv_add(branch, x, trv_integer(branch, TRV_I32, 1)));
        trv_case(g, trv_integer(g, TRV_I32, 0), &branch, 1, &next, 1);
        trv_value_retain(next);
        trv_scope_end(g, scope, NULL);
        trv_value_release(x);
        x = next;
        early = step < 100 ? TRV_MAX(early, test->watched.live) : early;
        assert_true(test->watched.live <= early);
    }

    trv_tensor *result = NULL;
    assert_ok(trv_stream_read(stream, x, &result));
    assert_elements(test_adopt(test, result), TRV_TYPE(TRV_I32, 3), ELEMENTS(600, 601, 602));
    trv_value_release(x);
    trv_stream_release(stream);
    test_graph_end(test);
}

static trv_value *add_one_in_a_branch(trv_builder *g, trv_value *x) {
    trv_builder *branch = trv_region(g);
    trv_output(branch, NULL, trv_add(branch, x, trv_integer(branch, TRV_I32, 1)));
    trv_case(g, trv_integer(g, TRV_I32, 0), &branch, 1, &x, 1);
    return x;
}

static void regions_and_calls_do_not_pile_up_in_a_loop_that_only_ends_scopes(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_value *input = trv_input(test->builder, NULL, TRV_TYPE(TRV_I32, 3));
    trv_output(test->builder, NULL,
               add_one_in_a_branch(test->builder, add_one_in_a_branch(test->builder, input)));
    trv_function *add_two = test_finish(test);

    trv_stream *stream = NULL;
    trv_stream_options options = {sizeof options, 8};
    assert_ok(trv_stream_create(test->session, &options, &stream));
    trv_builder *g = trv_stream_builder(stream);
    size_t scope = trv_scope_begin(g);
    trv_value *x = trv_iota(g, TRV_TYPE(TRV_I32, 3), 0);
    size_t early = 0;
    for (size_t step = 0; step < 600; step++) {
        trv_call(g, add_two, &x, 1, &x, 1);
        x = trv_scope_end(g, scope, add_one_in_a_branch(g, x));
        early = step < 100 ? TRV_MAX(early, test->watched.live) : early;
        assert_true(test->watched.live <= early);
    }

    trv_tensor *result = NULL;
    assert_ok(trv_stream_read(stream, x, &result));
    assert_elements(test_adopt(test, result), TRV_TYPE(TRV_I32, 3), ELEMENTS(1800, 1801, 1802));
    trv_stream_release(stream);
    test_graph_end(test);
}

static void a_dropped_value_is_refused_as_an_operand_and_in_a_region(void **state) {
    (void)state;
    eager self;
    start(&self, 100);
    trv_builder *g = self.g;
    trv_value *index = trv_integer(g, TRV_I32, 0);
    size_t scope = trv_scope_begin(g);
    trv_value *x = vector(&self, ELEMENTS(1));
    trv_builder *branch = trv_region(g);
    trv_output(branch, NULL, trv_neg(branch, x));
    trv_scope_end(g, scope, NULL);

    trv_value *y = NULL;
    trv_case(g, index, &branch, 1, &y, 1);
    assert_fails(trv_builder_status(g), TRV_INVALID_ARGUMENT, "has been dropped");
    assert_null(trv_neg(g, x));
    assert_fails(trv_builder_status(g), TRV_INVALID_ARGUMENT, "has been dropped");
    end(&self);
}

static void a_capture_holds_constants_loops_and_custom_ops(void **state) {
    (void)state;
    eager self;
    start(&self, 1);
    trv_builder *g = self.g;
    trv_custom_op *guard = make_guard(self.test->runtime);
    trv_value *outside = trv_neg(g, vector(&self, ELEMENTS(-10, -20)));
    assert_ok(trv_capture_begin(self.stream));

    trv_value *x = vector(&self, ELEMENTS(0, 0));
    trv_builder *branches[] = {trv_region(g)};
    trv_output(branches[0], NULL, trv_add(branches[0], x, outside));
    trv_value *y = NULL;
    trv_case(g, trv_integer(g, TRV_I32, 0), branches, 1, &y, 1);
    trv_custom(g, guard, &(trv_attribute){"note", INT64_MIN, NAN, "text"}, 1, &y, 1, &y, 1);

    trv_tensor *tensor = NULL;
    trv_module *module = NULL;
    assert_fails(trv_stream_read(self.stream, y, &tensor), TRV_INVALID_ARGUMENT,
                 "inside a capture");
    assert_fails(trv_capture_begin(self.stream), TRV_INVALID_ARGUMENT, "already capturing");
    assert_ok(trv_capture_end(self.stream, &x, 1, &y, 1, &module));
    assert_fails(trv_stream_read(self.stream, y, &tensor), TRV_INVALID_ARGUMENT, "never computed");

    trv_tensor *input = test_tensor(self.test, TRV_TYPE(TRV_F32, 2), ELEMENTS(1, 2));
    trv_load_options options = {sizeof options, &guard, 1};
    assert_elements(run_through_json(self.test, module, &options, &input, 1), TRV_TYPE(TRV_F32, 2),
                    ELEMENTS(11, 22));
    trv_custom_op_release(guard);
    end(&self);
}

static void mistakes_are_reported_at_the_call(void **state) {
    (void)state;
    eager self;
    eager other;
    start(&self, 100);
    start(&other, 100);
    trv_value *x = vector(&self, ELEMENTS(1, 2));
    trv_value *foreign = vector(&other, ELEMENTS(1, 2));
    trv_tensor *tensor = NULL;

    assert_null(trv_add(self.g, x, foreign));
    assert_fails(trv_builder_status(self.g), TRV_INVALID_ARGUMENT, "another builder or stream");
    assert_fails(trv_stream_read(self.stream, foreign, &tensor), TRV_INVALID_ARGUMENT,
                 "another builder or stream");
    assert_fails(
        trv_stream_read(self.stream,
                        trv_exp(self.g, trv_add(self.g, x, vector(&self, ELEMENTS(1, 2, 3)))),
                        &tensor),
        TRV_INVALID_ARGUMENT, "add(f32[2], f32[3])");
    assert_fails(trv_stream_read(self.stream, trv_input(self.g, "x", x->type), &tensor),
                 TRV_INVALID_ARGUMENT, "no inputs");
    assert_elements(value_of(&self, trv_neg(self.g, x)), TRV_TYPE(TRV_F32, 2), ELEMENTS(-1, -2));
    end(&other);
    end(&self);
}

// Values are [rows, columns] or [rows, 1], so that any two can be combined.
static trv_value *random_op(trv_builder *g, uint64_t *seed, trv_value *a, trv_value *b) {
    switch (random_below(seed, 9)) {
    case 0:
        return trv_tanh(g, trv_add(g, a, b));
    case 1:
        return trv_mul(g, a, trv_sigmoid(g, b));
    case 2:
        return trv_select(g, trv_less(g, a, b), a, trv_scalar(g, TRV_F32, random_float(seed)));
    case 3:
        return trv_mean(g, a, TRV_INTS(1), true);
    case 4:
        return trv_convert(g, trv_sin(g, trv_convert(g, a, TRV_BF16)), TRV_F32);
    case 5:
        return trv_sub(g, trv_reverse(g, a, TRV_INTS(0)),
                       trv_reduce(g, TRV_REDUCE_MAX, b, TRV_INTS(1), true));
    case 6:
        return trv_gelu(
            g,
            trv_matmul(g, trv_softmax(g, trv_matmul(g, a, trv_transpose(g, a, TRV_INTS(1, 0))), -1),
                       b));
    case 7:
        return trv_assign(g, a, trv_slice_axis(g, trv_neg(g, a), 0, 1, 2), TRV_INTS(0, 0));
    default:
        return trv_add(
            g, a,
            trv_random_uniform(g, *trv_value_type(b), trv_integer(g, TRV_I64, (int64_t)*seed)));
    }
}

// Keeps four values, and replaces one of them at each step.
static trv_value *random_program(trv_builder *g, uint64_t seed, trv_value *x) {
    trv_value *held[4];
    for (int i = 0; i < 4; i++) {
        held[i] = trv_value_retain(x);
    }

    for (int step = 0; step < 20; step++) {
        size_t scope = trv_scope_begin(g);
        size_t choice = random_below(&seed, 64);
        trv_value *next =
            trv_value_retain(random_op(g, &seed, held[choice % 4], held[choice / 4 % 4]));
        trv_scope_end(g, scope, NULL);
        trv_value_release(held[choice / 16]);
        held[choice / 16] = next;
    }

    trv_value *all = trv_concat(g, held, 4, 1);
    for (int i = 0; i < 4; i++) {
        trv_value_release(held[i]);
    }
    return all;
}

static void random_programs_agree_op_by_op_fused_and_captured(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < (test_is_full() ? 600 : 30); seed++) {
        eager single;
        eager fused;
        start(&single, 1);
        start(&fused, seed % 2 ? 1000 : 17);
        trv_type type = TRV_TYPE(TRV_F32, 2 + seed % 7, seed % 10 == 9 ? 9000 : 1 + seed % 40);
        trv_tensor *input = test_random(fused.test, type);

        trv_tensor *expected = value_of(
            &single,
            random_program(single.g, seed, trv_constant(single.g, test_random(single.test, type))));
        trv_value *x = trv_constant(fused.g, input);
        assert_same_bits(value_of(&fused, random_program(fused.g, seed, x)), expected);
        assert_true(fused.kernel_count <= single.kernel_count);

        trv_module *module = NULL;
        assert_ok(trv_capture_begin(fused.stream));
        trv_value *y = random_program(fused.g, seed, x);
        assert_ok(trv_capture_end(fused.stream, &x, 1, &y, 1, &module));
        assert_same_bits(run_through_json(fused.test, module, NULL, &input, 1), expected);
        end(&single);
        end(&fused);
    }
}

static trv_status read_and_capture(trv_stream *stream) {
    trv_builder *g = trv_stream_builder(stream);
    trv_value *x = trv_iota(g, TRV_TYPE(TRV_F32, 2, 3), 1);
    trv_tensor *tensor = NULL;
    TRV_TRY(trv_stream_read(stream, trv_mean(g, trv_relu(g, x), TRV_INTS(1), true), &tensor));
    trv_tensor_release(tensor);

    trv_module *module = NULL;
    TRV_TRY(trv_capture_begin(stream));
    trv_value *y = trv_relu(g, x);
    TRV_TRY(trv_capture_end(stream, &x, 1, &y, 1, &module));
    trv_module_release(module);
    return TRV_OK;
}

static trv_status use_a_stream(trv_runtime *runtime, void *context) {
    (void)context;
    trv_session *session = NULL;
    trv_stream *stream = NULL;
    trv_status status = trv_session_open(runtime, NULL, &session);
    status = status ? status : trv_stream_create(session, NULL, &stream);
    status = status ? status : read_and_capture(stream);
    trv_stream_release(stream);
    trv_session_release(session);
    return status;
}

static void any_failed_allocation_is_a_status_and_leaks_nothing(void **state) {
    (void)state;
    fail_each_allocation(use_a_stream, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_observer_sees_one_fused_block_with_final_statuses),
        cmocka_unit_test(a_last_use_is_overwritten_unless_its_tensor_is_held),
        cmocka_unit_test(a_loop_compiles_once_whatever_its_scalars_and_sizes),
        cmocka_unit_test(the_queue_has_a_bound_and_memory_stays_flat),
        cmocka_unit_test(a_failure_reaches_what_depends_on_it_and_nothing_else),
        cmocka_unit_test(a_failure_that_no_value_holds_reaches_the_flush),
        cmocka_unit_test(a_label_outlasts_a_call_during_which_the_queue_runs),
        cmocka_unit_test(regions_do_not_pile_up_in_a_loop_that_never_reads),
        cmocka_unit_test(regions_and_calls_do_not_pile_up_in_a_loop_that_only_ends_scopes),
        cmocka_unit_test(a_dropped_value_is_refused_as_an_operand_and_in_a_region),
        cmocka_unit_test(a_capture_holds_constants_loops_and_custom_ops),
        cmocka_unit_test(mistakes_are_reported_at_the_call),
        cmocka_unit_test(random_programs_agree_op_by_op_fused_and_captured),
        cmocka_unit_test(any_failed_allocation_is_a_status_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
