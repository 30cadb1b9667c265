//! The names that go with each vendor.

use std::fmt;

use crate::install::PLUGINS;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    /// In the order in which OpenMP numbers their devices.
    pub const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    pub fn name(self) -> &'static str {
        self.choose("NVIDIA", "AMD")
    }

    pub fn plugin(self) -> &'static str {
        self.choose(PLUGINS[0], PLUGINS[1])
    }

    /// How the file name of its driver's library starts.
    pub fn driver(self) -> &'static str {
        self.choose("libcuda.so", "libhsa-runtime64.so")
    }

    /// The driver's variable that hides GPUs.
    pub fn visible_devices(self) -> &'static str {
        self.choose("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
    }

    /// The value of `ACC_DEVICE_TYPE`.
    pub fn openacc_type(self) -> &'static str {
        self.choose("nvidia", "radeon")
    }

    /// The first step when its driver fails.
    pub fn how_to_check(self) -> String {
        format!(
            "See whether {} shows the GPU. If not, check the kernel module, and that the job or container was given one.",
            self.choose("nvidia-smi", "rocminfo")
        )
    }

    pub fn choose<T>(self, nvidia: T, amd: T) -> T {
        match self {
            Self::Nvidia => nvidia,
            Self::Amd => amd,
        }
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}
