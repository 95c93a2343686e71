#include "kernels/portable/simd.h"

#include "kernels/templates/elimination.h"
