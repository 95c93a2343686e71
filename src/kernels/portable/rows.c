#include "kernels/portable/simd.h"

#include "kernels/templates/rows.h"
