// The one way from a function to another: replay its nodes, in order, into a new builder.
//
// A rule sees each node of the source first, and may build something else in its place. What that
// leaves unused is dropped with the other dead code. Shape rules run again on the way, so replaying
// with other input types is how symbols become numbers. Regions are rewritten by the same rule.
#ifndef TRV_IR_REWRITER_H
#define TRV_IR_REWRITER_H

#include "ir/builder.h"

typedef struct trv_rewriter trv_rewriter;

// Either sets the node's outputs and gives true, or gives false to have the node copied. Errors go
// to the builder.
typedef bool trv_rewrite_rule(trv_rewriter *rewriter, const trv_node *node);

struct trv_rewriter {
    trv_builder *builder;
    const trv_function *source;
    trv_rewrite_rule *rule; // May be NULL.
    void *context;
    trv_value **values; // By the source's value ids.
    trv_map *dims;      // What each of the source's symbols has become.
};

TRV_MUST_USE trv_status trv_rewrite(const trv_function *function, trv_rewrite_rule *rule,
                                    void *context, trv_function **out_function);

// The same with new types for the inputs. They need not agree with the old: shape rules decide.
TRV_MUST_USE trv_status trv_rewrite_with_types(const trv_function *function, const trv_type *types,
                                               trv_rewrite_rule *rule, void *context,
                                               trv_function **out_function);

// What a value or a dimension of the source has become.
static inline trv_value *trv_rewriter_get(const trv_rewriter *rewriter, const trv_value *value) {
    return rewriter->values[value->id];
}

int64_t trv_rewriter_dim(trv_rewriter *rewriter, int64_t dim);
trv_type trv_rewriter_type(trv_rewriter *rewriter, trv_type type);

// Gives true, for a rule to return.
bool trv_rewriter_set(trv_rewriter *rewriter, const trv_value *value, trv_value *replacement);

// The node as an operation on the new values, with its symbols replaced and its regions rewritten.
// `storage` holds the attributes. False if the builder has failed.
bool trv_rewriter_operation(trv_rewriter *rewriter, const trv_node *node,
                            trv_attribute_storage *storage, trv_operation *out_operation);

// Builds the outputs of `node` from `operation`, by `build`: trv_emit_operation if that is NULL.
void trv_rewriter_replace(trv_rewriter *rewriter, const trv_node *node,
                          const trv_operation *operation, trv_decomposition *build);

void trv_rewriter_copy(trv_rewriter *rewriter, const trv_node *node);

// Puts the nodes of one of its regions, which takes no arguments, in the place of `node`.
void trv_rewriter_inline(trv_rewriter *rewriter, const trv_node *node,
                         const trv_region_use *region);

// Takes each node of the source through the rule, or copies it.
void trv_rewriter_replay_nodes(trv_rewriter *rewriter);

// For passes that build several functions or change a signature: start a rewriter on a builder of
// one's own, set the values that the nodes need, and copy the nodes. False on failure.
bool trv_rewriter_init(trv_rewriter *rewriter, trv_builder *builder, const trv_function *source,
                       trv_rewrite_rule *rule, void *context);

#endif
