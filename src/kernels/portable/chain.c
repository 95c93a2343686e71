#include "kernels/portable/simd.h"

#include "kernels/templates/chain.h"
