/* Needs the device's libatomic and libm, which GCC does not link unasked.  */
#include <complex.h>
#include <math.h>

int main(int argc, char **argv)
{
    double complex sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum)
    for (int i = 0; i < 10; i++)
        sum += erf(i * argc * 100.0) + I;
    return sum != 9 + 10 * I;
}
