/* Prints what an interop object of each device says of itself.  */
#include "check.h"

static void describe(omp_interop_t object, int device)
{
    omp_interop_rc_t status;
    CHECK(omp_get_interop_int(object, omp_ipr_device_num, &status) == device && status == omp_irc_success);
    CHECK(!omp_get_interop_ptr(object, omp_ipr_vendor, &status) && status == omp_irc_type_int);
    CHECK(!omp_get_interop_ptr(object, omp_ipr_platform, &status) && status == omp_irc_no_value);
    printf("%s %s%s%s\n", omp_get_interop_str(object, omp_ipr_vendor_name, NULL),
           omp_get_interop_str(object, omp_ipr_fr_name, NULL),
           omp_get_interop_ptr(object, omp_ipr_device_context, NULL) ? " context" : "",
           omp_get_interop_ptr(object, omp_ipr_targetsync, NULL) ? " stream" : "");
}

int main(void)
{
    check_offloading();
    for (int device = 0; device < omp_get_num_devices(); device++) {
        omp_interop_t usual, preferred;
#pragma omp interop init(targetsync: usual) device(device)
#pragma omp interop init(target, prefer_type("sycl", "cuda_driver", "hsa"): preferred) device(device)
        describe(usual, device);
        describe(preferred, device);
#pragma omp interop use(usual, preferred)
#pragma omp interop destroy(usual, preferred)
    }
}
