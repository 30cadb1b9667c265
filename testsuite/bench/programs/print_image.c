/* Preloaded into a program, writes its PTX image to standard output and exits before `main'.

   The output is C strings: each variable's name, an empty one, and then each module.  */
#include <gomp-plugin.h>
#include <stdio.h>
#include <stdlib.h>

void GOMP_offload_register_ver(unsigned version, const void *host_table, int type, const void *data)
{
    if (type != GOMP_TYPE_NVPTX)
        return;
    /* From GCC 13 on, the `requires' mask comes first.  */
    const struct gomp_nvptx_image *image = version >> 16 == 1 ? data : (const void *)((const size_t *)data + 1);
    for (uint32_t i = 0; i < image->variable_count; i++)
        printf("%s%c", image->variable_names[i], 0);
    putchar(0);
    for (uint32_t i = 0; i < image->object_count; i++)
        printf("%s%c", image->objects[i].text, 0);
    _Exit(fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
}
