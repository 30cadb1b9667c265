//! Copies and fills. Host pointers are taken as addresses, because memory checks every access.

use cudarc::driver::sys::CUmemorytype::*;
use cudarc::driver::sys::CUresult::CUDA_ERROR_INVALID_VALUE;

use super::{context, entry_points, one_of, require, stream, unsupported};
use crate::driver::{Copy, Handle, Result, Side, Stream, Timing, limits};

const DEVICE: Option<bool> = Some(true);
const HOST: Option<bool> = Some(false);
const EITHER: Option<bool> = None;

/// Where a call queues its work: only the asynchronous ones name a stream.
fn queue(handle: Option<Handle>) -> Result<(Stream, Timing)> {
    context()?;
    Ok((stream(handle.unwrap_or_default())?, handle.map_or(Timing::Sync, |_| Timing::Async)))
}

fn linear(to: (u64, Option<bool>), from: (u64, Option<bool>), size: u64, stream: Option<Handle>) -> Result {
    let (stream, timing) = queue(stream)?;
    stream.copy(
        Copy { to: Side::linear(to.0, to.1), from: Side::linear(from.0, from.1), extent: [size, 1, 1] },
        timing,
    )
}

fn fill(to: u64, pattern: &[u8], count: u64, stream: Option<Handle>) -> Result {
    let (stream, timing) = queue(stream)?;
    stream.fill(to, pattern, count, timing)
}

/// The fields that every strided copy has for each of its ends.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Location {
    pub memory_type: u32,
    pub host: u64,
    pub device: u64,
    pub array: u64,
}

/// Half of a `CUDA_MEMCPY2D`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct End2d {
    pub origin: [u64; 2],
    pub location: Location,
    pub pitch: u64,
}

/// Half of a `CUDA_MEMCPY3D`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct End3d {
    pub origin: [u64; 3],
    pub level_of_detail: u64,
    pub location: Location,
    pub reserved: u64,
    pub pitch: u64,
    pub height: u64,
}

#[repr(C)]
pub struct Strided<End, const AXES: usize> {
    pub from: End,
    pub to: End,
    pub extent: [u64; AXES],
}

const _: () = {
    use cudarc::driver::sys::{CUDA_MEMCPY2D, CUDA_MEMCPY3D};
    assert!(size_of::<Strided<End2d, 2>>() == size_of::<CUDA_MEMCPY2D>());
    assert!(size_of::<Strided<End3d, 3>>() == size_of::<CUDA_MEMCPY3D>());
    assert!(std::mem::offset_of!(End3d, pitch) == std::mem::offset_of!(CUDA_MEMCPY3D, srcPitch));
};

impl From<End2d> for End3d {
    fn from(End2d { origin: [x, y], location, pitch }: End2d) -> Self {
        Self { origin: [x, y, 0], location, pitch, ..Self::default() }
    }
}

impl End3d {
    fn side(self, [width, rows, planes]: [u64; 3]) -> Result<Side> {
        let Self { origin: [x, y, z], location, pitch, height, .. } = self;
        let kinds = one_of!(
            location.memory_type,
            [CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_ARRAY, CU_MEMORYTYPE_UNIFIED]
        );
        let (base, on_device) = match kinds.ok_or(CUDA_ERROR_INVALID_VALUE)? {
            CU_MEMORYTYPE_HOST => (location.host, HOST),
            CU_MEMORYTYPE_DEVICE => (location.device, DEVICE),
            CU_MEMORYTYPE_UNIFIED => (location.device, EITHER),
            CU_MEMORYTYPE_ARRAY => return Err(unsupported("CUDA arrays")),
        };
        require(self.level_of_detail == 0 && self.reserved == 0 && pitch <= limits::PITCH.into())?;
        require(rows <= 1 && planes <= 1 || x.saturating_add(width) <= pitch)?;
        require(planes <= 1 || y.saturating_add(rows) <= height)?;
        let strides = [pitch, pitch.saturating_mul(height)];
        let offsets = [x, y.saturating_mul(strides[0]), z.saturating_mul(strides[1])];
        Ok(Side { address: offsets.into_iter().fold(base, u64::saturating_add), on_device, strides })
    }
}

fn strided<End, const AXES: usize>(request: Option<&Strided<End, AXES>>, stream: Option<Handle>) -> Result
where
    End: Clone + Into<End3d>,
{
    let (stream, timing) = queue(stream)?;
    let request = request.ok_or(CUDA_ERROR_INVALID_VALUE)?;
    let extent = std::array::from_fn(|axis| request.extent.get(axis).copied().unwrap_or(1));
    let side = |end: &End| end.clone().into().side(extent);
    stream.copy(Copy { to: side(&request.to)?, from: side(&request.from)?, extent }, timing)
}

entry_points! {
    #[kind = Blocking]
    fn cuMemcpy(to: u64, from: u64, size: u64) {
        linear((to, EITHER), (from, EITHER), size, None)
    }

    #[kind = Blocking]
    fn cuMemcpyHtoD_v2(to: u64, from: u64, size: u64) {
        linear((to, DEVICE), (from, HOST), size, None)
    }

    #[kind = Blocking]
    fn cuMemcpyDtoH_v2(to: u64, from: u64, size: u64) {
        linear((to, HOST), (from, DEVICE), size, None)
    }

    #[kind = Quick]
    fn cuMemcpyDtoD_v2(to: u64, from: u64, size: u64) {
        linear((to, DEVICE), (from, DEVICE), size, None)
    }

    #[kind = Quick]
    fn cuMemcpyAsync(to: u64, from: u64, size: u64, stream: Handle) {
        linear((to, EITHER), (from, EITHER), size, Some(stream))
    }

    #[kind = Quick]
    fn cuMemcpyHtoDAsync_v2(to: u64, from: u64, size: u64, stream: Handle) {
        linear((to, DEVICE), (from, HOST), size, Some(stream))
    }

    #[kind = Quick]
    fn cuMemcpyDtoHAsync_v2(to: u64, from: u64, size: u64, stream: Handle) {
        linear((to, HOST), (from, DEVICE), size, Some(stream))
    }

    #[kind = Quick]
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: u64, stream: Handle) {
        linear((to, DEVICE), (from, DEVICE), size, Some(stream))
    }

    #[kind = Blocking]
    fn cuMemcpy2D_v2 | cuMemcpy2DUnaligned_v2(request: Option<&Strided<End2d, 2>>) {
        strided(request, None)
    }

    #[kind = Quick]
    fn cuMemcpy2DAsync_v2(request: Option<&Strided<End2d, 2>>, stream: Handle) {
        strided(request, Some(stream))
    }

    #[kind = Blocking]
    fn cuMemcpy3D_v2(request: Option<&Strided<End3d, 3>>) {
        strided(request, None)
    }

    #[kind = Quick]
    fn cuMemcpy3DAsync_v2(request: Option<&Strided<End3d, 3>>, stream: Handle) {
        strided(request, Some(stream))
    }

    #[kind = Quick]
    fn cuMemsetD8_v2(to: u64, value: u8, count: u64) {
        fill(to, &[value], count, None)
    }

    #[kind = Quick]
    fn cuMemsetD32_v2(to: u64, value: u32, count: u64) {
        fill(to, &value.to_le_bytes(), count, None)
    }

    #[kind = Quick]
    fn cuMemsetD8Async(to: u64, value: u8, count: u64, stream: Handle) {
        fill(to, &[value], count, Some(stream))
    }

    #[kind = Quick]
    fn cuMemsetD32Async(to: u64, value: u32, count: u64, stream: Handle) {
        fill(to, &value.to_le_bytes(), count, Some(stream))
    }
}
