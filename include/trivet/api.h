// What every public header shares.
//
// Conventions of the whole API, which docs/api.md gives in full:
// - A call that can fail returns a trv_status, and leaves the objects involved usable.
// - An `out_` handle is cleared first, and what is written to it belongs to the caller. A handle
//   that a call returns is borrowed, unless the call is a retain.
// - Handles are counted references. They can be released in any order, and NULL is ignored.
// - An options struct starts with its size and is filled by its init macro, which tells the library
//   how large the struct is in these headers. NULL stands for the defaults.
// - Arguments are borrowed for the length of the call, unless a header says otherwise.
// - The op functions, which take a builder first, follow the rules in graph.h.
#ifndef TRIVET_API_H
#define TRIVET_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The number is 10000 * major + 100 * minor + patch, for #if.
#define TRV_VERSION "0.1.0"
#define TRV_VERSION_NUMBER 100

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
