#include "kernels/portable/strip.h"

#include "kernels/templates/matmul.h"
