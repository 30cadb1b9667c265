/* The only function that a stack protector would guard is one that no region calls.  */
int unused(int index)
{
    volatile char text[64];
    text[index] = 1;
    return text[index];
}
#pragma omp declare target(unused)

int main(void)
{
    int x = 1;
#pragma omp target map(tofrom: x)
    x = 0;
    return x;
}
