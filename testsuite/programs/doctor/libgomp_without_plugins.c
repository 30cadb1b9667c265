/* Looks like the libgomp of GCC 11, or with -DNEWEST like a new one without offload targets,
   or with -DLLVM like LLVM's runtime.  */
void GOMP_parallel(void) {}

#ifdef NEWEST
void GOMP_barrier_ext(void) {}
#endif

#ifdef LLVM
void GOMP_parallel_start(void) {}
void __kmpc_fork_call(void) {}
#endif
