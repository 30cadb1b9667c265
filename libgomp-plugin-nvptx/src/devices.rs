//! What the driver says of each GPU.

use std::ffi::CStr;

use gompx_common::base::error::Result;
use gompx_common::call;
use gompx_common::driver::PciAddress;
use gompx_common::sharing::{DeviceInfo, MemoryTraits};

use crate::cuda::DeviceAttribute::*;
use crate::cuda::{Cuda, DeviceAttribute, DeviceHandle};

const FEATURES: [(&str, DeviceAttribute); 5] = [
    ("integrated", CU_DEVICE_ATTRIBUTE_INTEGRATED),
    ("managed", CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY),
    ("concurrent-managed", CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS),
    ("direct-managed", CU_DEVICE_ATTRIBUTE_DIRECT_MANAGED_MEM_ACCESS_FROM_HOST),
    ("host-atomics", CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED),
];

pub fn describe_all(cuda: &Cuda) -> Result<Vec<DeviceInfo>> {
    let mut count = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuda, cuDeviceGetCount(&mut count)) }?;
    (0..count as usize).map(|index| describe(cuda, handle(cuda, index)?)).collect()
}

pub fn handle(cuda: &Cuda, index: usize) -> Result<DeviceHandle> {
    let mut device = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuda, cuDeviceGet(&mut device, index as i32)) }?;
    Ok(device)
}

pub fn pci_address(cuda: &Cuda, device: DeviceHandle) -> Result<PciAddress> {
    Ok(PciAddress {
        domain: attribute(cuda, device, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
        bus: attribute(cuda, device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
        device: attribute(cuda, device, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
        function: 0,
    })
}

pub fn attribute(cuda: &Cuda, device: DeviceHandle, attribute: DeviceAttribute) -> Result<u32> {
    let mut value = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuda, cuDeviceGetAttribute(&mut value, attribute, device)) }?;
    Ok(value as u32)
}

fn describe(cuda: &Cuda, device: DeviceHandle) -> Result<DeviceInfo> {
    let number = |name| attribute(cuda, device, name);
    let flag = |name| number(name).map(|value| value != 0);
    let (mut name, mut memory_bytes) = ([0_u8; 256], 0);
    // SAFETY: the pointers are to locals, and the buffer is as long as is claimed.
    unsafe {
        call!(cuda, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
        call!(cuda, cuDeviceTotalMem_v2(&mut memory_bytes, device))?;
    }

    let mut memory = MemoryTraits::empty();
    memory.set(MemoryTraits::PINNED, flag(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY)?);
    memory.set(MemoryTraits::MANAGED, flag(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)?);
    memory.set(MemoryTraits::SHARED, flag(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)?);
    let coherent = memory.contains(MemoryTraits::SHARED)
        && flag(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)?;
    let sharing_reason = if !memory.contains(MemoryTraits::SHARED) {
        "the driver reports no access to pageable memory (HMM needs the open kernel modules, \
         driver 535, compute capability 7.5 and Linux 6.1.24)"
    } else if coherent {
        "the GPU is coherent with the host, and uses its page tables"
    } else {
        "the GPU reaches host memory by page migration (HMM)"
    };

    let mut features = Vec::new();
    for (name, attribute) in FEATURES {
        features.extend(flag(attribute)?.then_some(name));
    }

    let major = number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(DeviceInfo {
        name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned(),
        isa: format!("sm_{major}{minor}"),
        uid: uid(cuda, device),
        memory_bytes: memory_bytes as u64,
        compute_units: number(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        integrated: flag(CU_DEVICE_ATTRIBUTE_INTEGRATED)?,
        coherent,
        memory,
        kernels_lock_managed_memory: !flag(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)?,
        sharing_reason: sharing_reason.into(),
        features,
    })
}

/// Spelt as `nvidia-smi -L` and `CUDA_VISIBLE_DEVICES` spell it.
fn uid(cuda: &Cuda, device: DeviceHandle) -> Option<String> {
    let mut bytes = [0; 16];
    // SAFETY: a UUID has 16 bytes.
    cuda.check("cuDeviceGetUuid", unsafe { cuda.cuDeviceGetUuid_v2?(&mut bytes, device) }).ok()?;
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    Some(format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]))
}
