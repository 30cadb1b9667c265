//! The C boundary: the plugin ABI of libgomp, OMPT, the HSA API and the requests of AMD's kernel driver.

pub mod gomp;
pub mod hsa;
pub mod kfd;
pub mod ompt;
pub mod private;
pub mod user;

/// The offsets that GCC's `mkoffload` and device libraries use, which the header must reproduce.
const _: () = {
    use std::mem::offset_of;

    use gomp::*;

    assert!(
        offset_of!(gomp_nvptx_image, function_count) == 40
            && offset_of!(gomp_nvptx_image, indirect_count) == 44
    );
    assert!(size_of::<gomp_nvptx_function>() == 16 && size_of::<gomp_gcn_kernel>() == 32);
    assert!(offset_of!(gomp_gcn_image, counts) == 24 && size_of::<gomp_gcn_kernargs>() == 56);
    assert!(offset_of!(gomp_gcn_output_slot, kind) == 132 && offset_of!(gomp_gcn_output_slot, value) == 136);
    assert!(offset_of!(gomp_acc_thread, event_type) == 32 && size_of::<gomp_acc_event>() == 56);
    assert!(offset_of!(gomp_gcn_output, consumed) == 270_344 && size_of::<gomp_gcn_output>() == 270_352);
};
