#include "kernels/arm/strip_neon.h"

#include "kernels/templates/byte_dot.h"
