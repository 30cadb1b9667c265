/* Looks like the libgomp of GCC 11, or with -DNEWEST like a new one without offload targets.  */
void GOMP_parallel(void) {}

#ifdef NEWEST
void GOMP_barrier_ext(void) {}
#endif
