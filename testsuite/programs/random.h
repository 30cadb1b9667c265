/* Seeded choices for the randomised programs.  */

#ifndef GOMPX_TEST_RANDOM_H
#define GOMPX_TEST_RANDOM_H

static unsigned long long random_state;

/* From 0 to COUNT - 1.  */
static inline unsigned choose(unsigned count)
{
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return (random_state >> 33) % count;
}

#endif
