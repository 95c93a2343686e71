#include "kernels/x86/strip_avx2.h"

#include "kernels/templates/matmul.h"
