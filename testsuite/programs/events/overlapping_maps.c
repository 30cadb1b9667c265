/* libgomp ends this at its first region, whose map overlaps one that is there. */
int main(void)
{
    static int data[100];
#pragma omp target enter data map(to: data[10:10])
#pragma omp target map(tofrom: data[0:100])
    data[0] = 1;
}
