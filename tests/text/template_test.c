// What a comparison with Jinja cannot show: limits, errors, and failed allocations.
#include "support/test.h"

#include <pthread.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/runtime.h"
#include "formats/json.h"
#include "text/template/template.h"

static const char conversation[] =
    "[{\"role\": \"user\", \"content\": \"Hi <|end|>\", \"x\": null},"
    " {\"role\": \"assistant\", \"content\": \"So \", \"n\": [1.5]}]";

// Uses every kind of statement, and builtins of every file.
static const char varied[] =
    "{% macro box(a, b=2) %}[{{ a }}{{ b }}{{ caller() }}{{ varargs }}{{ kwargs }}]{% endmacro %}"
    "{% set t = namespace(text='x' * 600) %}{# note #}{% raw %}{{{% endraw %}"
    "{% for m in messages[::-1] if m.role %}{% set t.text = t.text + m.content | trim | upper %}"
    "{% call box(loop.index) %}{{ m | tojson(indent=1, sort_keys=true) }}{{ m }}{% endcall %}"
    "{% for k, v in m | dictsort %}{{ '%s:%5.1f' % (k, 1e1) }}{% break %}{% endfor %}{% endfor %}"
    "{% with w = 'a b'.split() %}{% filter indent %}{{ w | map('title') | unique | join('\\n') }}"
    "{% endfilter %}{{ '{:>3}'.format(w[0]) }}{{ range(3) | batch(2) | list }}{% endwith %}"
    "{% if strftime_now('%Y') is string %}{{ dict(a=1).items() | list | e }}{% endif %}";

// Checks the text too, unless `expected` is NULL.
static trv_status render_with(const trv_allocator *allocator, trv_string source,
                              trv_template_input input, const char *expected) {
    trv_arena arena;
    trv_arena_init(&arena, &trv_system_allocator);
    assert_ok(trv_json_parse(&arena, trv_string_of(conversation), &input.messages));

    trv_template *template = NULL;
    trv_marked_text rendered = {0};
    trv_status status = trv_template_parse(allocator, source, &template);
    if (!status) {
        status = trv_template_render(template, &input, allocator, &rendered);
    }
    if (!status && expected) {
        assert_string_equal(rendered.text.data, expected);
    }

    trv_rendered_text_free(allocator, &rendered);
    trv_template_free(template);
    trv_arena_clear(&arena);
    return status;
}

static trv_status render(const char *source, const char *expected) {
    return render_with(&trv_system_allocator, trv_string_of(source), (trv_template_input){0},
                       expected);
}

static void errors_give_the_line_and_the_cause(void **state) {
    (void)state;
    assert_fails(render("a\n{% if 1 %}\n{{ 1 + }}", NULL), TRV_INVALID_DATA,
                 "line 3: expected an expression, found '}}'");
    assert_fails(render("{% for a in b %}", NULL), TRV_INVALID_DATA, "expected 'endfor'");
    assert_fails(render("\n{{ tool.name }}", NULL), TRV_INVALID_DATA,
                 "line 2: cannot read 'name' of tool, which is undefined");
    assert_fails(render("{{ 'a' + 1 }}", NULL), TRV_INVALID_DATA,
                 "expected a string, found an integer");
    assert_fails(render("{{ 1 | wordwrap }}", NULL), TRV_UNSUPPORTED, "no filter 'wordwrap'");
    assert_fails(render("{{ raise_exception('Roles must alternate') }}", NULL), TRV_CHECK_FAILED,
                 "Roles must alternate");
    assert_fails(render("{{ raise_exception('\\x1b' ~ 'é' * 600) }}", NULL), TRV_CHECK_FAILED,
                 ": ?éé");
    assert_fails(render("{{ raise_exception('a' ~ 'é' * 600) }}", NULL), TRV_CHECK_FAILED, "éé?");
    assert_fails(render("\xff", NULL), TRV_INVALID_DATA, "not valid UTF-8");
}

static void integers_never_wrap_or_trap(void **state) {
    (void)state;
    assert_fails(render("{{ 2 ** 63 }}", NULL), TRV_INVALID_DATA, "64 bits");
    assert_fails(render("{{ (-9223372036854775807 - 1) // -1 }}", NULL), TRV_INVALID_DATA,
                 "64 bits");
    assert_ok(render("{% set m = -9223372036854775807 - 1 %}{{ m % -1 }}{{ 'abc'[m::m] }}"
                     "{{ 'abc'[m] }}{{ 'a'.center(m) }}{{ '%x' % m }}",
                     "0a-8000000000000000"));
}

// Sanitizers and unoptimized builds make frames several times as large.
#ifdef __has_feature
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define IS_SANITIZED (__SANITIZE_ADDRESS__ || __SANITIZE_THREAD__)
#endif
#if defined(__OPTIMIZE__) && !IS_SANITIZED
#define SMALL_STACK ((size_t)128 << 10)
#else
#define SMALL_STACK ((size_t)4 << 20)
#endif

static void *render_on_thread(void *source) {
    return (void *)render(source, NULL);
}

static void assert_too_deep(const char *source) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, SMALL_STACK), 0);

    pthread_t thread;
    void *status = NULL;
    assert_int_equal(pthread_create(&thread, &attributes, render_on_thread, (void *)source), 0);
    pthread_join(thread, &status);
    pthread_attr_destroy(&attributes);
    assert_fails(status, TRV_OUT_OF_RANGE, "levels deep");
}

static void nesting_is_limited_to_what_a_small_stack_holds(void **state) {
    (void)state;
    static const char *const repeated[] = {
        "{% if 1 %}", "{% for a in b %}", "{% set a %}", "(", "[",           "{1: ", "f(", "a[",
        "a|f(",       "a is f(",          "not ",        "-", "1 if 1 else "};
    for (size_t i = 0; i < TRV_COUNT_OF(repeated); i++) {
        trv_writer source = {&trv_system_allocator};
        trv_write_text(&source, strncmp(repeated[i], "{%", 2) == 0 ? "" : "{{ ");
        for (int level = 0; level < 10 * TRV_LIMIT_TEMPLATE_NESTING; level++) {
            trv_write_text(&source, repeated[i]);
        }
        assert_too_deep(trv_writer_string(&source).data);
        trv_writer_free(&source);
    }

    assert_too_deep("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}");
    assert_too_deep("{% macro f(a=f()) %}{% endmacro %}{{ f() }}");
    assert_too_deep("{% macro f() %}{{ [[[[[[[[[[[[[[f()]]]]]]]]]]]]]] }}{% endmacro %}{{ f() }}");
    assert_too_deep("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}");
    assert_too_deep("{% set t = namespace() %}{% set t.t = t %}{{ t }}");
    assert_too_deep("{% set t = namespace(a=1) %}{% for i in range(999) %}{% set t.a = [t.a] %}"
                    "{% endfor %}{{ t.a | tojson }}");
}

static void time_and_memory_are_limited(void **state) {
    (void)state;
    assert_fails(render("{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% break %}"
                        "{% endfor %}{% endfor %}",
                        NULL),
                 TRV_OUT_OF_RANGE, "steps");
    assert_fails(render("{{ 'x' * 99999 * 99999999 }}", NULL), TRV_OUT_OF_RANGE, "memory");
}

// Each of these reads all of `s` in one step of the tree. The last two would go on with that after
// the budget is spent.
static void every_pass_over_a_long_value_is_counted(void **state) {
    (void)state;
    static const char *const passes[] = {
        "s in s",
        "s.rfind(s)",
        "percent % 1",
        "braces.format(1)",
        "([s] * 400000) | map(attribute=0)",
        "([t.deep, t.deeper] * 99999) | max",
    };
    for (size_t i = 0; i < TRV_COUNT_OF(passes); i++) {
        trv_writer source = {&trv_system_allocator};
        trv_write_text(
            &source, "{% set s = '0' * 1000 * 500 %}{% set t = namespace(deep=1, deeper=[2]) %}"
                     "{% set percent, braces = '%' ~ s ~ 's', '{' ~ s ~ '}' %}"
                     "{% for i in range(20000) %}{% set t.deep, t.deeper = [t.deep], [t.deeper] %}"
                     "{% endfor %}{% set r = range(99999) %}"
                     "{% for i in range(489) %}{{ r | first }}{% endfor %}");
        trv_write_format(&source, "{%% for i in range(200) %%}{%% set a = %s %%}{%% endfor %%}",
                         passes[i]);
        assert_fails(render(trv_writer_string(&source).data, NULL), TRV_OUT_OF_RANGE, "more than");
        trv_writer_free(&source);
    }
}

// Copying the text at each pass would take 50 GB.
static void a_text_grows_in_linear_memory(void **state) {
    (void)state;
    assert_ok(render("{% set t = namespace(text='') %}{% set part = 'x' * 100 %}"
                     "{% for i in range(22000) %}{% set t.text = t.text + part %}{% endfor %}"
                     "{{ t.text | length }}",
                     "2200000"));
}

static void the_input_sets_the_time_and_the_tokens(void **state) {
    (void)state;
    trv_template_input input = {
        .now = &(struct tm){.tm_year = 124, .tm_mon = 6, .tm_mday = 26},
        .tokens = &(trv_template_token){{"bos_token", 9}, {"<s>", 3}},
        .token_count = 1,
    };
    assert_ok(render_with(&trv_system_allocator,
                          trv_string_of("{{ bos_token }}{{ strftime_now('%d %b %Y') }}"
                                        "{{ messages[0].x is defined }}{{ tools }}"),
                          input, "<s>26 Jul 2024FalseNone"));
}

static void a_template_cut_anywhere_gives_a_status(void **state) {
    (void)state;
    size_t refused = 0;
    for (size_t size = 0; size < sizeof varied - 1; size++) {
        trv_status status = render_with(&trv_system_allocator, (trv_string){varied, size},
                                        (trv_template_input){0}, NULL);
        assert_true(!status || trv_status_code(status) == TRV_INVALID_DATA);
        refused += status != TRV_OK;
        trv_status_release(status);
    }
    assert_true(refused > sizeof varied * 9 / 10);
}

// Moving the arena's block boundaries makes a different allocation the one that fails.
static trv_status render_varied(trv_runtime *runtime, void *padding) {
    trv_writer source = {&trv_system_allocator};
    trv_write_format(&source, "{{ ' ' * %d }}%*s%s", *(int *)padding, *(int *)padding, "", varied);
    trv_status status =
        render_with(&runtime->allocator, trv_writer_string(&source), (trv_template_input){0}, NULL);
    trv_writer_free(&source);
    return status;
}

static void every_failed_allocation_is_reported(void **state) {
    (void)state;
    for (int padding = 0; padding < 2000; padding += 97) {
        fail_each_allocation(render_varied, &padding);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_give_the_line_and_the_cause),
        cmocka_unit_test(integers_never_wrap_or_trap),
        cmocka_unit_test(nesting_is_limited_to_what_a_small_stack_holds),
        cmocka_unit_test(time_and_memory_are_limited),
        cmocka_unit_test(every_pass_over_a_long_value_is_counted),
        cmocka_unit_test(a_text_grows_in_linear_memory),
        cmocka_unit_test(the_input_sets_the_time_and_the_tokens),
        cmocka_unit_test(a_template_cut_anywhere_gives_a_status),
        cmocka_unit_test(every_failed_allocation_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
