#include "kernels/x86/simd_avx2.h"

#include "kernels/templates/chain.h"
