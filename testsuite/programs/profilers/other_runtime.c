/* Has the two symbols by which an OpenMP runtime with OMPT of its own, such as LLVM's, is known. */
#include <stdlib.h>

void __kmpc_fork_call(void) { abort(); }

__attribute__((weak)) void *ompt_start_tool(void) { abort(); }
