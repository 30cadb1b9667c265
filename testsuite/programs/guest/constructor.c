/* A library that uses jobs.c while the loader holds its lock: in its constructor, or with -DBESIDE
   on another thread, for which the constructor waits.  */
#include <pthread.h>
#include <stddef.h>

void first_region(void), other_jobs(void);

static int has_finished;

static void *work(void *unused)
{
    other_jobs();
    has_finished = 1;
    return unused;
}

static __attribute__((constructor)) void construct(void)
{
    /* libgomp itself needs the lock, to open the plugins.  */
    first_region();
#ifdef BESIDE
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
#else
    work(NULL);
#endif
}

int finished(void)
{
    return has_finished;
}
