#include "kernels/x86/strip_avx_vnni.h"

#include "kernels/templates/byte_dot.h"
