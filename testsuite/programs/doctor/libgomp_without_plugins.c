/* Looks like the libgomp of GCC 11, or with -DRELEASE_16 like a new one without offload targets.  */
void GOMP_parallel(void) {}

#ifdef RELEASE_16
void omp_target_memset(void) {}
#endif
