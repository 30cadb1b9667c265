/* One region.  -DREQUIRES=CLAUSE adds a requirement; -DOPENACC makes it an OpenACC region.  */
#define PRAGMA(text) _Pragma(#text)
#define REQUIRE(clause) PRAGMA(omp requires clause)

#ifdef REQUIRES
REQUIRE(REQUIRES)
#endif

int main(void)
{
    int x = 1;
#ifdef OPENACC
#pragma acc serial copy(x)
#else
#pragma omp target map(tofrom: x)
#endif
    x = 0;
    return x;
}
