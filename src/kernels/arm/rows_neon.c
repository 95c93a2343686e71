#include "kernels/arm/simd_neon.h"

#include "kernels/templates/rows.h"
