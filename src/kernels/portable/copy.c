#include "kernels/portable/simd.h"

#include "kernels/templates/copy.h"
