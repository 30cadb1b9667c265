// GCC miscompiles this reduction on a reference.  -DCURED takes the advice in gompx's message.
#pragma GCC diagnostic ignored "-Wuninitialized"

__attribute__((noinline)) void smallest(const double *values, int rows, int columns, double &result)
{
#ifdef CURED
    double least = result;
#else
#define least result
#endif
#pragma acc parallel loop gang worker vector collapse(2) reduction(min: least) copyin(values[0:rows * columns])
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            least = values[row * columns + column] < least ? values[row * columns + column] : least;
    result = least;
}

int main()
{
    double values[6] = {5, 4, 3, 2, 6, 7}, least = 100;
    smallest(values, 2, 3, least);
    return least != 2;
}
