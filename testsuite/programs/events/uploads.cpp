// Launches one kernel five times over a megabyte.
//
// usage: uploads unchanged|round-trip|changed|resident|never
#include "check.h"
#include <string.h>

namespace grid {
const int length = 1 << 17;

template <typename T> void touch(T *data, bool back)
{
    if (back) {
#pragma omp target teams num_teams(2) thread_limit(3) map(tofrom: data[0:length])
        data[omp_get_team_num()]++;
    } else {
#pragma omp target teams num_teams(2) thread_limit(3) map(to: data[0:length])
        data[omp_get_team_num()]++;
    }
}
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    auto is = [&](const char *mode) { return strcmp(argv[1], mode) == 0; };
    if (is("never"))
        return 0;
    double *data = (double *)calloc(grid::length, sizeof *data);
    if (is("resident")) {
#pragma omp target enter data map(to: data[0:grid::length])
    }
    for (int step = 0; step < 5; step++) {
        if (is("changed"))
            data[grid::length - 1] = step;
        grid::touch(data, is("round-trip"));
    }
    free(data);
}
