//! The vendors, and the names that go with each.

use std::ffi::CStr;
use std::fmt;

use gompx_capi::gomp;

#[derive(Debug, PartialEq, Eq)]
pub struct Vendor {
    pub name: &'static str,
    /// libgomp's name for the plugin.
    pub target: &'static CStr,
    /// libgomp's `GOMP_TYPE_*` for the plugin and its images.
    pub device_type: u32,
    /// The plugin's file name and soname.
    pub plugin: &'static CStr,
    /// The soname of the driver's library.
    pub driver: &'static CStr,
    /// The size of an image's descriptor.
    pub descriptor_bytes: usize,
    /// Whether GCC's own plugin provides pinned memory, where libgomp asks for it.
    pub stock_plugin_pins: bool,
    /// Whether pages that were allocated before the driver started can always be pinned afterwards.
    /// An AMD GPU without SVM would see them at another address.
    pub registers_any_pages: bool,
    /// The value of `-foffload=`.
    pub triple: &'static str,
    /// Debian's package of the offload compiler.
    pub package: &'static str,
    /// The driver's variable that hides GPUs.
    pub visible_devices: &'static str,
    /// The command that shows whether the driver works.
    pub status_command: &'static str,
    /// What to do where the driver is missing.
    pub how_to_install: &'static str,
    pub openacc: OpenAcc,
}

/// Where the stock plugins differ in ways that OpenACC programs, tools and GCC's tests see.
#[derive(Debug, PartialEq, Eq)]
pub struct OpenAcc {
    /// The value of `ACC_DEVICE_TYPE`.
    pub device_type: &'static str,
    /// The profiling interface's `device_api`.
    pub api: u32,
    /// The size that it reports for a free.
    pub freed_bytes: u64,
    /// The whole message for `acc_free` of an address inside a block.
    pub bad_free: &'static str,
}

impl Vendor {
    /// In the order in which Debian's libgomp numbers their devices.
    pub const ALL: [&Self; 2] = [Self::NVIDIA, Self::AMD];

    pub const NVIDIA: &Self = &Self {
        name: "NVIDIA",
        target: c"nvptx",
        device_type: gomp::GOMP_TYPE_NVPTX,
        plugin: c"libgomp-plugin-nvptx.so.1",
        driver: c"libcuda.so.1",
        descriptor_bytes: size_of::<gomp::gomp_nvptx_image>(),
        stock_plugin_pins: true,
        registers_any_pages: true,
        triple: "nvptx-none",
        package: "gcc-offload-nvptx",
        visible_devices: "CUDA_VISIBLE_DEVICES",
        status_command: "nvidia-smi",
        how_to_install: "Install NVIDIA's driver, which brings libcuda.so.1; the CUDA toolkit is not needed.",
        openacc: OpenAcc {
            device_type: "nvidia",
            api: gomp::GOMP_ACC_API_CUDA,
            freed_bytes: u64::MAX,
            bad_free: "invalid device address",
        },
    };

    pub const AMD: &Self = &Self {
        name: "AMD",
        target: c"gcn",
        device_type: gomp::GOMP_TYPE_GCN,
        plugin: c"libgomp-plugin-gcn.so.1",
        driver: c"libhsa-runtime64.so.1",
        descriptor_bytes: size_of::<gomp::gomp_gcn_image>(),
        stock_plugin_pins: false,
        registers_any_pages: false,
        triple: "amdgcn-amdhsa",
        package: "gcc-offload-amdgcn",
        visible_devices: "ROCR_VISIBLE_DEVICES",
        status_command: "rocminfo",
        how_to_install: "Install ROCm's HSA runtime, and put libhsa-runtime64.so.1 on the library path or in HSA_RUNTIME_LIB.",
        openacc: OpenAcc {
            device_type: "radeon",
            api: gomp::GOMP_ACC_API_OTHER,
            freed_bytes: 0,
            bad_free: "GCN fatal error: Could not free device memory\n\
                       Runtime message: HSA_STATUS_ERROR_INVALID_ALLOCATION: The requested allocation is not valid.",
        },
    };

    /// The vendor of that name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.into_iter().find(|vendor| vendor.name.eq_ignore_ascii_case(name))
    }

    pub fn of_type(device_type: u32) -> Option<&'static Self> {
        Self::ALL.into_iter().find(|vendor| vendor.device_type == device_type)
    }

    pub fn others(&self) -> impl Iterator<Item = &'static Self> {
        Self::ALL.into_iter().filter(move |&other| other != self)
    }

    pub fn plugin_file(&self) -> &'static str {
        self.plugin.to_str().unwrap_or_default()
    }

    pub fn driver_file(&self) -> &'static str {
        self.driver.to_str().unwrap_or_default()
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name)
    }
}
