/* Succeeds if a region works on the host's own copy of what it maps. */
int main(void)
{
    int untouched = 1;
#pragma omp target map(to : untouched)
    *(volatile int *)&untouched = 0;
    return untouched;
}
