/* The tables and constructor of a program with an image for each vendor, and next to no device code.  */
#include "gomp-plugin.h"

void GOMP_offload_register_ver(unsigned, const void *, int, const void *) __attribute__((weak));

static const char ptx[] = ".version 7.3\n.target sm_52\n";
static const struct gomp_nvptx_object objects[] = {{ptx, sizeof ptx}, {ptx, sizeof ptx}};
static const struct gomp_nvptx_function functions[] = {{.name = "f$_omp_fn$0"}};
static const struct {
    uintptr_t mask;
    struct gomp_nvptx_image image;
} nvptx = {0x220, {.objects = objects, .object_count = 2, .functions = functions, .function_count = 1}};

static const char elf[64] = "\177ELF\2\1\1\100";
static const struct gomp_gcn_code code = {sizeof elf, elf};
static const struct gomp_gcn_kernel kernels[] = {{.name = "_init_array"}, {.name = "f._omp_fn.0"}};
static const struct {
    uintptr_t mask;
    struct gomp_gcn_image image;
} gcn = {0x210, {.code = &code, .kernel_count = 2, .kernels = kernels}};

__attribute__((section(".gnu.offload_funcs"))) const void *table[1] = {table};

int main(void)
{
    GOMP_offload_register_ver(0x30001, table, GOMP_TYPE_NVPTX, &nvptx);
    GOMP_offload_register_ver(0x20003, table, GOMP_TYPE_GCN, &gcn);
}
