// Binds a module's collectives to the ranks that will run it.
#ifndef TRV_RUNTIME_COLLECTIVES_BIND_H
#define TRV_RUNTIME_COLLECTIVES_BIND_H

#include <trivet/communicator.h>

#include "ir/module.h"

// By its op, or in its regions.
bool trv_node_has_collectives(const trv_node *node);

// The new module has none. `communicator` may be NULL.
TRV_MUST_USE trv_status trv_bind_collectives(const trv_module *module,
                                             trv_communicator *communicator,
                                             trv_module **out_module);

#endif
