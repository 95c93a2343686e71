#include "kernels/arm/simd_neon.h"

#include "kernels/templates/chain.h"
