// The back end of an executable that its device cannot run alone. Its plans are sequences of the
// device's plans and the CPU's, and to its callers it looks like the device.
#ifndef TRV_BACKENDS_SPLIT_BACKEND_H
#define TRV_BACKENDS_SPLIT_BACKEND_H

#include "backends/backend.h"

// Checks the options, and gives NULL if the module needs no splitting. Borrows the device.
TRV_MUST_USE trv_status trv_split_backend_create(trv_backend *device, const trv_module *module,
                                                 const trv_compile_options *options,
                                                 trv_backend **out_backend);

#endif
