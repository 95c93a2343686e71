#include "kernels/x86/simd_avx512.h"

#include "kernels/templates/vector.h"
