//! What comes through the software GPUs' door.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use gompx_sim_core::check::{self, Gpu};

use crate::kernel::Kernel;
use crate::{host_access, memory, regions, run};

pub struct Gpus;

impl check::Checker for Gpus {
    fn allocated(&self, block: Range<u64>) {
        host_access::watch();
        memory::allocated(block);
    }

    fn freed(&self, start: u64) {
        memory::freed(start);
    }

    fn transferred(&self, to: Option<u64>, from: Option<u64>, len: u64) {
        memory::transferred(to, from, len);
    }

    fn begin_kernel(&'static self, name: &str, table: u64, gpu: &mut dyn Gpu) -> Box<dyn check::Kernel> {
        // The others are constructors, and other libraries' kernels.
        let region = name.contains("_omp_fn").then(|| {
            run::KERNELS.fetch_add(1, Relaxed);
            regions::launched(table, gpu)
        });
        Box::new(Kernel::new(region.flatten()))
    }
}
