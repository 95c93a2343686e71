#include "kernels/portable/simd.h"

#include "kernels/templates/sparse.h"
