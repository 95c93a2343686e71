#include "kernels/portable/simd.h"

#include "kernels/templates/attention.h"
