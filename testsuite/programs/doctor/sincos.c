/* GCC joins each pair of calls into one of sincos, whose results all lanes of an NVIDIA warp then share.  */
#include "check.h"
#include <math.h>

int main(void)
{
    double doubles[4];
    float floats[4];
#pragma omp target simd map(from: doubles, floats)
    for (int i = 0; i < 4; i++) {
        doubles[i] = sin(i + 0.5) + cos(i + 0.5);
        floats[i] = sinf(i + 0.5f) + cosf(i + 0.5f);
    }
    for (int i = 0; i < 4; i++) {
        double right = sin(i + 0.5) + cos(i + 0.5);
        CHECK(fabs(doubles[i] - right) < 1e-9 && fabs(floats[i] - right) < 1e-5);
    }
}
