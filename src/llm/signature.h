// Reads a module as docs/language-model-graphs.md describes it: which port of which function holds
// what. Everything that the executor assumes about a graph is checked here.
#ifndef TRV_LLM_SIGNATURE_H
#define TRV_LLM_SIGNATURE_H

#include <trivet/graph.h>

#include "base/arena.h"
#include "base/array.h"

// A dimension that the graph leaves open.
#define TRV_ANY_SIZE SIZE_MAX

typedef enum trv_role {
    TRV_ROLE_TOKENS,
    TRV_ROLE_EMBEDDINGS,
    TRV_ROLE_PER_LAYER,
    TRV_ROLE_POSITIONS,
    TRV_ROLE_SEQUENCE,
    TRV_ROLE_PAGE_TABLE,
    TRV_ROLE_LOGIT_ROWS,
    TRV_ROLE_PREVIOUS_HIDDEN, // The input `hidden` of a drafter head.
    TRV_ROLE_LOGITS,
    TRV_ROLE_HIDDEN,
    TRV_ROLE_STATE,
} trv_role;

// The roles before the state, which have one tensor each.
#define TRV_ROLE_COUNT TRV_ROLE_STATE

// T, S, P, R, N, V, H and L. The first four are a function's own, and the others the whole
// module's.
typedef enum trv_extent {
    TRV_EXTENT_TOKENS,
    TRV_EXTENT_SEQUENCES,
    TRV_EXTENT_TABLE,
    TRV_EXTENT_ROWS,
    TRV_EXTENT_PAGES,
    TRV_EXTENT_VOCABULARY,
    TRV_EXTENT_EMBEDDING,
    TRV_EXTENT_PER_LAYER,
    TRV_EXTENT_COUNT,
} trv_extent;

typedef struct trv_extents {
    size_t of[TRV_EXTENT_COUNT];
} trv_extents;

typedef struct trv_slot {
    trv_role role;
    size_t state; // Its place in the interface's `states`.
} trv_slot;

typedef struct trv_signature {
    const char *name;
    trv_slot *inputs;
    size_t input_count;
    trv_slot *outputs;
    size_t output_count;
    trv_use *uses;
    bool has[TRV_ROLE_COUNT];
    bool has_half_logits;
    trv_extents extents;
} trv_signature;

typedef struct trv_interface {
    TRV_ARRAY(trv_signature) signatures;
    TRV_ARRAY(trv_port) states;
    trv_extents extents;

    // Whether the state meets only ops that touch no more than the pages in the page table.
    bool is_paged;
} trv_interface;

// Functions with names that mean nothing to the executor are left out.
TRV_MUST_USE trv_status trv_interface_read(const trv_module *module, trv_arena *arena,
                                           trv_interface *out_interface);

// NULL if there is none of that name.
const trv_signature *trv_interface_find(const trv_interface *interface, const char *name);

// The count of the states if there is none of that name.
size_t trv_interface_find_state(const trv_interface *interface, const char *name);

// Whether two state tensors differ in no more than their number of pages.
bool trv_state_types_agree(const trv_type *a, const trv_type *b);

trv_type trv_role_type(trv_role role, const trv_extents *extents);

// The size that a graph fixes or, if it leaves it open, the one wanted.
static inline size_t trv_size_or(size_t fixed, size_t wanted) {
    return fixed == TRV_ANY_SIZE ? wanted : fixed;
}

#endif
