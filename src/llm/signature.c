// Matching a module's ports to the roles that the executor knows.
#include "llm/signature.h"

#include "base/arithmetic.h"
#include "ir/function.h"

#define STATE_PREFIX "state."

// The letters of the extents, in their order.
static const char extent_letters[] = "TSPRNVHL";

// The kinds of function, as bits.
enum {
    DECODER = 1,
    EMBEDDER = 2,
    HEAD = 4,
};

typedef struct role_row {
    const char *name;
    trv_dtype dtype;
    const char *axes;
    unsigned input_of;
    unsigned output_of;
    unsigned required_by;
} role_row;

static const role_row roles[TRV_ROLE_COUNT] = {
    [TRV_ROLE_TOKENS] = {"tokens", TRV_I32, "T", DECODER | EMBEDDER | HEAD, 0, EMBEDDER},
    [TRV_ROLE_EMBEDDINGS] = {"embeddings", TRV_F32, "TH", DECODER | HEAD, EMBEDDER, EMBEDDER},
    [TRV_ROLE_PER_LAYER] = {"per_layer_embeddings", TRV_F32, "TL", DECODER, EMBEDDER, 0},
    [TRV_ROLE_POSITIONS] = {"positions", TRV_I32, "T", DECODER | HEAD, 0, 0},
    [TRV_ROLE_SEQUENCE] = {"sequence", TRV_I32, "T", DECODER | HEAD, 0, 0},
    [TRV_ROLE_PAGE_TABLE] = {"page_table", TRV_I32, "SP", DECODER | HEAD, 0, 0},
    [TRV_ROLE_LOGIT_ROWS] = {"logit_rows", TRV_I32, "R", DECODER, 0, DECODER},
    [TRV_ROLE_PREVIOUS_HIDDEN] = {"hidden", TRV_F32, "TH", HEAD, 0, HEAD},
    [TRV_ROLE_LOGITS] = {"logits", TRV_F32, "RV", 0, DECODER | HEAD, DECODER | HEAD},
    [TRV_ROLE_HIDDEN] = {"hidden", TRV_F32, "RH", 0, DECODER | HEAD, HEAD},
};

typedef struct reader {
    const trv_allocator *allocator;
    trv_interface *interface;
    trv_signature signature;
    unsigned kind;
} reader;

static trv_extent extent_of(char letter) {
    return (trv_extent)(strchr(extent_letters, letter) - extent_letters);
}

static trv_extents open_extents(void) {
    trv_extents extents;
    for (size_t i = 0; i < TRV_EXTENT_COUNT; i++) {
        extents.of[i] = TRV_ANY_SIZE;
    }
    return extents;
}

trv_type trv_role_type(trv_role role, const trv_extents *extents) {
    trv_type type = {.dtype = roles[role].dtype};
    for (const char *letter = roles[role].axes; *letter; letter++) {
        type.dims[type.rank++] = (int64_t)extents->of[extent_of(*letter)];
    }
    return type;
}

static unsigned kind_of(const char *name) {
    if (trv_string_starts_with(trv_string_of(name), "prefill") || strcmp(name, "decode") == 0 ||
        strcmp(name, "verify") == 0) {
        return DECODER;
    }
    if (strcmp(name, "embed") == 0) {
        return EMBEDDER;
    }
    return strcmp(name, "draft") == 0 ? HEAD : 0;
}

static trv_status read_extent(reader *reading, trv_extent extent, int64_t dim) {
    char letter = extent_letters[extent];
    if (trv_dim_is_symbol(dim)) {
        TRV_REQUIRE(extent <= TRV_EXTENT_PAGES, TRV_INVALID_ARGUMENT,
                    "expected a number for %c, found a symbol", letter);
        return TRV_OK;
    }
    TRV_REQUIRE((dim > 0 || extent == TRV_EXTENT_ROWS) && dim <= INT32_MAX, TRV_INVALID_ARGUMENT,
                "expected %c to be from 1 to %d, found %lld", letter, INT32_MAX, (long long)dim);

    bool is_shared = extent >= TRV_EXTENT_PAGES;
    size_t *known = is_shared ? &reading->interface->extents.of[extent]
                              : &reading->signature.extents.of[extent];
    TRV_REQUIRE(*known == TRV_ANY_SIZE || *known == (size_t)dim, TRV_INVALID_ARGUMENT,
                "%c is %lld here and %zu elsewhere", letter, (long long)dim, *known);
    *known = (size_t)dim;
    return TRV_OK;
}

size_t trv_interface_find_state(const trv_interface *interface, const char *name) {
    size_t index = 0;
    while (index < interface->states.count &&
           strcmp(interface->states.items[index].name, name) != 0) {
        index++;
    }
    return index;
}

bool trv_state_types_agree(const trv_type *a, const trv_type *b) {
    trv_type other = *b;
    other.dims[0] = a->dims[0];
    return trv_type_equal(a, &other);
}

static trv_status read_state(reader *reading, const trv_port *port, trv_slot *out_slot) {
    trv_type page = port->type;
    page.dims[0] = 1;
    TRV_REQUIRE(page.rank > 0 && page.storage == TRV_DENSE && trv_type_is_static(&page),
                TRV_INVALID_ARGUMENT,
                "expected a dense tensor with numbers for every axis after the pages, found %s",
                TRV_SHOW_TYPE(&port->type));

    trv_interface *interface = reading->interface;
    *out_slot = (trv_slot){TRV_ROLE_STATE, trv_interface_find_state(interface, port->name)};
    if (out_slot->state == interface->states.count) {
        TRV_TRY(TRV_ARRAY_PUSH(reading->allocator, &interface->states, *port));
    }

    const trv_type *known = &interface->states.items[out_slot->state].type;
    TRV_REQUIRE(trv_state_types_agree(known, &port->type), TRV_INVALID_ARGUMENT,
                "it is %s here and %s elsewhere", TRV_SHOW_TYPE(&port->type), TRV_SHOW_TYPE(known));
    return read_extent(reading, TRV_EXTENT_PAGES, port->type.dims[0]);
}

static trv_status read_role(reader *reading, trv_role role, const trv_type *type) {
    const role_row *row = &roles[role];
    TRV_REQUIRE(!reading->signature.has[role], TRV_INVALID_ARGUMENT, "it is there twice");
    bool is_half = role == TRV_ROLE_LOGITS && type->dtype == TRV_F16;
    TRV_REQUIRE((type->dtype == row->dtype || is_half) && type->storage == TRV_DENSE &&
                    type->rank == (int)strlen(row->axes),
                TRV_INVALID_ARGUMENT, "expected %s[%c%s%s], found %s", trv_dtype_name(row->dtype),
                row->axes[0], row->axes[1] ? "," : "", row->axes + 1, TRV_SHOW_TYPE(type));

    reading->signature.has[role] = true;
    reading->signature.has_half_logits |= is_half;
    for (int axis = 0; axis < type->rank; axis++) {
        TRV_TRY(read_extent(reading, extent_of(row->axes[axis]), type->dims[axis]));
    }
    return TRV_OK;
}

static trv_status read_port(reader *reading, const trv_port *port, bool is_input,
                            trv_slot *out_slot) {
    unsigned holders_of_state = is_input ? DECODER | HEAD : DECODER;
    if ((reading->kind & holders_of_state) &&
        trv_string_starts_with(trv_string_of(port->name), STATE_PREFIX)) {
        return read_state(reading, port, out_slot);
    }

    for (trv_role role = 0; role < TRV_ROLE_COUNT; role++) {
        unsigned kinds = is_input ? roles[role].input_of : roles[role].output_of;
        if ((reading->kind & kinds) && strcmp(port->name, roles[role].name) == 0) {
            *out_slot = (trv_slot){role, 0};
            return read_role(reading, role, &port->type);
        }
    }
    return trv_fail(TRV_INVALID_ARGUMENT, "a language model has no port of that name there");
}

static trv_status read_ports(reader *reading, const trv_port *ports, size_t count, bool is_input,
                             trv_slot **out_slots) {
    TRV_TRY(TRV_NEW(reading->allocator, *out_slots, count));
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_annotate(read_port(reading, &ports[i], is_input, &(*out_slots)[i]), "%s \"%s\"",
                             is_input ? "input" : "output", ports[i].name));
    }
    return TRV_OK;
}

static size_t count_state(const trv_slot *slots, size_t count, size_t state) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        found += slots[i].role == TRV_ROLE_STATE && slots[i].state == state;
    }
    return found;
}

// A state that is also an output is updated in place.
static trv_status mark_uses(reader *reading) {
    trv_signature *signature = &reading->signature;
    for (size_t state = 0; state < reading->interface->states.count; state++) {
        size_t inputs = count_state(signature->inputs, signature->input_count, state);
        size_t outputs = count_state(signature->outputs, signature->output_count, state);
        TRV_REQUIRE(inputs <= 1 && outputs <= inputs, TRV_INVALID_ARGUMENT,
                    "\"%s\" must be one input and at most one output, found %zu and %zu",
                    reading->interface->states.items[state].name, inputs, outputs);
    }

    TRV_TRY(TRV_NEW(reading->allocator, signature->uses, signature->input_count));
    for (size_t i = 0; i < signature->input_count; i++) {
        trv_slot slot = signature->inputs[i];
        if (slot.role == TRV_ROLE_STATE &&
            count_state(signature->outputs, signature->output_count, slot.state) > 0) {
            signature->uses[i] = TRV_READ_WRITE;
        }
    }
    return TRV_OK;
}

// Follows each state tensor through the graph, while it is paged.
typedef struct state_trace {
    const trv_value **latest; // By state: the value that holds it now.
    size_t *states;           // By value: one more than its state, or 0.
} state_trace;

static void trace_to(state_trace *trace, size_t state, const trv_value *value) {
    trace->latest[state] = value;
    trace->states[value->id] = state + 1;
}

// Any other op might touch pages that have no memory, and so would the copy that a back end makes
// of a state whose older value is still used.
static bool trace_node(state_trace *trace, const trv_node *node) {
    bool is_write = node->op == TRV_OP_CACHE_WRITE;
    bool is_read = node->op == TRV_OP_PAGED_ATTENTION;
    size_t written = 0;
    for (size_t i = 0; i < node->dependency_count; i++) {
        size_t state = trace->states[node->inputs[i]->id];
        bool only_lends_a_size = i >= node->input_count && node->region_count == 0;
        if (state == 0 || only_lends_a_size) {
            continue;
        }
        if (!(is_write || is_read) || trace->latest[state - 1] != node->inputs[i]) {
            return false;
        }
        if (is_write && written < node->output_count) {
            trace_to(trace, state - 1, &node->outputs[written++]);
        }
    }
    return true;
}

static trv_status trace_states(reader *reading, const trv_function *function) {
    const trv_signature *signature = &reading->signature;
    state_trace trace;
    TRV_TRY(TRV_NEW(reading->allocator, trace.latest, reading->interface->states.count));
    TRV_TRY(TRV_NEW(reading->allocator, trace.states, function->value_count));
    for (size_t i = 0; i < signature->input_count; i++) {
        if (signature->inputs[i].role == TRV_ROLE_STATE) {
            trace_to(&trace, signature->inputs[i].state, function->inputs[i]);
        }
    }

    bool *is_paged = &reading->interface->is_paged;
    for (size_t i = 0; i < function->node_count && *is_paged; i++) {
        *is_paged = trace_node(&trace, function->nodes[i]);
    }
    for (size_t i = 0; i < signature->output_count; i++) {
        trv_slot slot = signature->outputs[i];
        *is_paged &=
            slot.role != TRV_ROLE_STATE || trace.latest[slot.state] == function->outputs[i];
    }
    for (size_t i = 0; i < signature->input_count; i++) {
        trv_slot slot = signature->inputs[i];
        *is_paged &= slot.role != TRV_ROLE_STATE || signature->uses[i] == TRV_READ_WRITE ||
                     trace.latest[slot.state] == function->inputs[i];
    }
    return TRV_OK;
}

static trv_status read_function(reader *reading, const trv_function *function) {
    trv_signature *signature = &reading->signature;
    const trv_port *inputs = trv_function_inputs(function, &signature->input_count);
    const trv_port *outputs = trv_function_outputs(function, &signature->output_count);
    TRV_TRY(read_ports(reading, inputs, signature->input_count, true, &signature->inputs));
    TRV_TRY(read_ports(reading, outputs, signature->output_count, false, &signature->outputs));

    for (trv_role role = 0; role < TRV_ROLE_COUNT; role++) {
        TRV_REQUIRE(signature->has[role] || !(roles[role].required_by & reading->kind),
                    TRV_INVALID_ARGUMENT, "the %s \"%s\" is missing",
                    roles[role].input_of & reading->kind ? "input" : "output", roles[role].name);
    }
    TRV_REQUIRE(signature->has[TRV_ROLE_TOKENS] || signature->has[TRV_ROLE_EMBEDDINGS],
                TRV_INVALID_ARGUMENT, "it takes neither \"tokens\" nor \"embeddings\"");

    TRV_TRY(mark_uses(reading));
    TRV_TRY(trace_states(reading, function));
    return TRV_ARRAY_PUSH(reading->allocator, &reading->interface->signatures, *signature);
}

trv_status trv_interface_read(const trv_module *module, trv_arena *arena,
                              trv_interface *out_interface) {
    *out_interface = (trv_interface){.extents = open_extents(), .is_paged = true};
    for (size_t i = 0; trv_module_function_name(module, i); i++) {
        const char *name = trv_module_function_name(module, i);
        reader reading = {.allocator = &arena->allocator,
                          .interface = out_interface,
                          .signature = {.name = name, .extents = open_extents()},
                          .kind = kind_of(name)};
        if (reading.kind) {
            TRV_TRY(trv_annotate(read_function(&reading, trv_module_find(module, name)),
                                 "function \"%s\"", name));
        }
    }

    // Every function learns the module's extents, also those that it does not mention.
    for (size_t i = 0; i < out_interface->signatures.count; i++) {
        for (trv_extent extent = TRV_EXTENT_PAGES; extent < TRV_EXTENT_COUNT; extent++) {
            out_interface->signatures.items[i].extents.of[extent] =
                out_interface->extents.of[extent];
        }
    }
    return TRV_OK;
}

const trv_signature *trv_interface_find(const trv_interface *interface, const char *name) {
    for (size_t i = 0; i < interface->signatures.count; i++) {
        if (strcmp(interface->signatures.items[i].name, name) == 0) {
            return &interface->signatures.items[i];
        }
    }
    return NULL;
}
