/* Device output arrives whole, in order, and by the end of its region.  */
#include "check.h"
#include <string.h>
#include <unistd.h>

/* More than AMD's console ring holds.  */
enum { LINES = 1100 };

int main(void)
{
    check_offloading();
    FILE *capture = tmpfile();
    CHECK(capture && dup2(fileno(capture), STDOUT_FILENO) >= 0);

    printf("before\n");
    /* Without a map, GCC's nvptx plugin launches in the context of whichever device it used last.  */
    int number = -7;
#pragma omp target map(to: number)
    {
        printf("%d %s %.2f %lld\n", number, "text", 2.5, 1LL << 40);
        for (int i = 0; i < LINES; i++)
            printf("%c\n", 'a' + i % 26);
    }
    printf("after\n");
    fflush(stdout);

    char line[64];
    rewind(capture);
    CHECK(fgets(line, sizeof line, capture) && strcmp(line, "before\n") == 0);
    CHECK(fgets(line, sizeof line, capture) && strcmp(line, "-7 text 2.50 1099511627776\n") == 0);
    for (int i = 0; i < LINES; i++)
        CHECK(fgets(line, sizeof line, capture) && line[0] == 'a' + i % 26);
    CHECK(fgets(line, sizeof line, capture) && strcmp(line, "after\n") == 0);
}
