// How each primitive, type and constant is spelled in StableHLO's generic form.
#ifndef TRV_EXPORT_STABLEHLO_SPELLING_H
#define TRV_EXPORT_STABLEHLO_SPELLING_H

#include "ir/rewriter.h"

typedef struct trv_spelling {
    const char *name; // NULL for an op that has none.

    // The attributes, where $FIELD stands for that field of the node's own, and @FIELD for a list
    // as an array<i64>. May be NULL.
    const char *attributes;

    // Writes those that follow from no single field. May be NULL.
    void (*write_more)(const trv_node *node, trv_writer *writer);
} trv_spelling;

extern const trv_spelling trv_spellings[TRV_OP_COUNT];

// Writes " {...}", or nothing for an op without attributes.
void trv_spell_attributes(const trv_node *node, trv_writer *writer);

void trv_spell_type(const trv_type *type, trv_writer *writer);
void trv_spell_elements(const trv_tensor *tensor, trv_writer *writer);
void trv_spell_string(const char *text, trv_writer *writer);

// Rewrites what StableHLO lacks or restricts. Its results may hold composites.
trv_rewrite_rule trv_legalize_node;

// Whether the rule replaces an op that has no spelling.
bool trv_is_legalized(const trv_node *node);

trv_decomposition trv_expand_lu;

#endif
