#include "kernels/x86/strip_avx512.h"

#include "kernels/templates/matmul_wide.h"
