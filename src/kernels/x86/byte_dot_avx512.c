#include "kernels/x86/strip_avx512.h"

#include "kernels/templates/byte_dot.h"
