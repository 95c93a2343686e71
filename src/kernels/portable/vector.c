#include "kernels/portable/simd.h"

#include "kernels/templates/vector.h"
