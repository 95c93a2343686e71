// What every public header shares.
//
// Conventions of the whole API:
// - A call that can fail returns a trv_status, and leaves the objects involved usable.
// - An `out_` parameter is cleared first. A handle written to one belongs to the caller.
// - Handles are counted references. They can be released in any order, from any thread, and
//   releasing NULL does nothing.
// - An options struct starts with its size and is filled by its init function. NULL stands for
//   the defaults.
// - Arguments are borrowed for the length of the call, unless a header says otherwise.
#ifndef TRIVET_API_H
#define TRIVET_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRV_VERSION "0.1.0"

#define TRV_API __attribute__((visibility("default")))
#define TRV_MUST_USE __attribute__((warn_unused_result))

#ifdef __cplusplus
#define TRV_BEGIN_DECLARATIONS extern "C" {
#define TRV_END_DECLARATIONS }
#else
#define TRV_BEGIN_DECLARATIONS
#define TRV_END_DECLARATIONS
#endif

#endif
