// The sampler's options. One that is not given keeps the model's own default.
#ifndef TRIVET_APPS_LANGUAGE_SAMPLING_H
#define TRIVET_APPS_LANGUAGE_SAMPLING_H

#include <trivet/context.h>

#include "options.h"

// --temp and the like.
extern const option sampling_options[];

// Lays the options that were given over the context's own sampling settings. Without --seed, picks
// a new seed if asked to.
TRV_MUST_USE trv_status apply_sampling(trv_context *context, bool new_seed);
bool seed_is_given(void);

#endif
