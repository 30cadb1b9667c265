// The constructor of a device's global object runs before the first region.
#include "check.h"

#if __GNUC__ >= 15
#pragma omp begin declare target
struct Global {
    int state;
    Global() : state(omp_is_initial_device() ? 1 : 2) {}
    ~Global()
    {
        if (!omp_is_initial_device())
            printf("device destructor saw %d\n", state);
    }
};
static Global global;
#pragma omp end declare target

int main()
{
    check_offloading();
    int state = 0;
#pragma omp target map(from: state)
    state = global.state++;
    CHECK(state == 2 && global.state == 1);
}
#else
int main()
{
    return SKIPPED;
}
#endif
