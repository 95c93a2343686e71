// The whole public API.
#ifndef TRIVET_TRIVET_H
#define TRIVET_TRIVET_H

#include <trivet/runtime.h>
#include <trivet/status.h>
#include <trivet/tensor.h>
#include <trivet/tokenizer.h>
#include <trivet/type.h>

#endif
