#include "kernels/portable/simd.h"

#include "kernels/templates/convolution.h"
