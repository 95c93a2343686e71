#include "kernels/arm/strip_neon.h"

#include "kernels/templates/matmul_wide.h"
