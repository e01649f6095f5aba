#pragma once

// These headers declare everything with external linkage that the kernels use. Each instruction
// set's file includes this one before it enables its instructions, so that the linker can never
// pick an AVX copy of a shared function.

#include <immintrin.h>
#include <omp.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/cpu/kernels.h"
#include "kernels/random.h"
#include "kernels/shuffle.h"
