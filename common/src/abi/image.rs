//! The device code that GCC embeds in a program or library.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use gompx_capi::gomp;

use super::launch::Dimensions;
use super::release::Release;
use super::requires::Requires;
use crate::base::address::Span;
use crate::base::error::{Error, Result};

/// The layout of an image, by the first GCC that wrote it. The numbers are libgomp's interface versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Gcc12 = 1,
    Gcc13 = 2,
    Gcc14 = 3,
    Gcc17 = 4,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Gcc12, Self::Gcc13, Self::Gcc14, Self::Gcc17];

    /// Decodes the version with which an image is registered. Its low half is the vendor's own.
    pub fn of_version(version: u32) -> Result<Self> {
        let interface = version >> 16;
        let known = Self::ALL.into_iter().find(|&format| format as u32 == interface);
        known.ok_or_else(|| unknown_version("library", interface))
    }

    /// Whether the word before the descriptor is the `requires` mask.
    pub fn has_mask(self) -> bool {
        self >= Self::Gcc13
    }

    /// The releases that write it, oldest first.
    pub fn releases(self) -> impl Iterator<Item = &'static Release> {
        Release::ALL.iter().filter(move |release| release.interface == self as u32)
    }
}

/// Identifies an image while its program or library is loaded: the address of its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageId(pub usize);

/// An image as libgomp passes it to `load_image`.
#[derive(Clone, Copy, Debug)]
pub struct RawImage {
    pub version: u32,
    pub id: ImageId,
    /// The address of the table of `indirect` functions, or zero.
    pub host_indirect: usize,
    /// The table of the regions' host functions. Only the companion knows it.
    pub host_functions: Span,
}

/// An image in a form that is the same for every GCC release.
pub struct Image<'a, Code> {
    pub raw: RawImage,
    pub format: Format,
    pub requires: Requires,
    pub code: Code,
    /// The host addresses of the `indirect` functions.
    pub host_indirect: &'a [u64],
}

/// A vendor's part of an image.
pub trait Code<'a>: Sized {
    /// Reads the descriptor at `data`, and the number of indirect functions with it.
    ///
    /// # Safety
    /// `data` is this vendor's descriptor, in `format`, and lives for `'a`.
    unsafe fn parse(data: *const c_void, format: Format, vendor_version: u16) -> Result<(Self, usize)>;

    /// The code as one file that a profiler could read, or nothing if it is in several.
    fn as_object(&self) -> &[u8] {
        &[]
    }
}

pub struct PtxCode<'a> {
    /// Each has its final NUL.
    pub modules: Vec<&'a [u8]>,
    pub kernels: Vec<&'a CStr>,
    /// What the compiler fixed for each kernel. An OpenMP kernel has only zeros.
    pub dimensions: Vec<Dimensions>,
    pub variables: Vec<&'a CStr>,
}

impl<'a> Code<'a> for PtxCode<'a> {
    unsafe fn parse(data: *const c_void, format: Format, vendor_version: u16) -> Result<(Self, usize)> {
        expect_version(vendor_version, 1)?;
        // SAFETY: the caller vouches for the descriptor, whose counts describe its arrays.
        unsafe {
            let image = &*data.cast::<gomp::gomp_nvptx_image>();
            let text = |object: &gomp::gomp_nvptx_object| array(object.text.cast(), object.size);
            let functions = array(image.functions, image.function_count as usize);
            let names = array(image.variable_names, image.variable_count as usize);
            let code = Self {
                modules: array(image.objects, image.object_count as usize).iter().map(text).collect(),
                kernels: functions.iter().map(|function| CStr::from_ptr(function.name)).collect(),
                dimensions: functions.iter().map(|function| function.dims.map(u32::from).into()).collect(),
                variables: names.iter().map(|&name: &*const c_char| CStr::from_ptr(name)).collect(),
            };
            Ok((code, if format >= Format::Gcc14 { image.indirect_count as usize } else { 0 }))
        }
    }
}

pub struct GcnCode<'a> {
    pub elf: &'a [u8],
    /// With the constructor and destructor kernels, which libgomp does not know.
    pub kernels: Vec<GcnKernel<'a>>,
    pub variables: usize,
}

pub struct GcnKernel<'a> {
    pub name: &'a CStr,
    /// Zero if GCC did not record it.
    pub vgprs: u32,
    /// What the compiler fixed, for OpenACC.
    pub dimensions: Dimensions,
}

impl<'a> Code<'a> for GcnCode<'a> {
    unsafe fn parse(data: *const c_void, format: Format, vendor_version: u16) -> Result<(Self, usize)> {
        expect_version(vendor_version, if format == Format::Gcc12 { 2 } else { 3 })?;
        // SAFETY: the caller vouches for the descriptor, whose counts describe its arrays.
        unsafe {
            let image = &*data.cast::<gomp::gomp_gcn_image>();
            let kernel = |kernel: &gomp::gomp_gcn_kernel| GcnKernel {
                name: CStr::from_ptr(kernel.name),
                vgprs: kernel.vgprs.max(0) as u32,
                dimensions: kernel.dims.map(|length| length.max(0) as u32).into(),
            };
            let [indirect, variables] =
                if format >= Format::Gcc14 { image.counts } else { [0, image.counts[0]] };
            let code = Self {
                elf: array((*image.code).elf.cast(), (*image.code).size),
                kernels: array(image.kernels, image.kernel_count as usize).iter().map(kernel).collect(),
                variables: variables as usize,
            };
            Ok((code, indirect as usize))
        }
    }

    fn as_object(&self) -> &[u8] {
        self.elf
    }
}

impl<Code> Image<'_, Code> {
    /// The host's version of each kernel, or none.
    pub fn host_functions(&self) -> &[usize] {
        let Span { start, len } = self.raw.host_functions;
        // SAFETY: the table lives as long as the image is registered.
        unsafe { array(start.as_ptr().cast(), len as usize / size_of::<usize>()) }
    }
}

impl RawImage {
    /// # Safety
    /// The fields are libgomp's, for an image of `C`'s vendor that stays registered for `'a`.
    pub(crate) unsafe fn parse<'a, C: Code<'a>>(self) -> Result<Image<'a, C>> {
        let (format, data) =
            (Format::of_version(self.version)?, ptr::with_exposed_provenance::<usize>(self.id.0));
        // SAFETY: by the caller. libgomp's table of indirect functions is as long as the image's.
        unsafe {
            let mask = if format.has_mask() { data.sub(1).read() as u32 } else { 0 };
            let (code, indirect_functions) = C::parse(data.cast(), format, self.version as u16)?;
            let host_indirect = array(ptr::with_exposed_provenance(self.host_indirect), indirect_functions);
            Ok(Image { raw: self, format, requires: Requires::from_mask(mask), code, host_indirect })
        }
    }
}

fn expect_version(found: u16, expected: u16) -> Result<()> {
    if found == expected { Ok(()) } else { Err(unknown_version("device", found.into())) }
}

fn unknown_version(part: &str, version: u32) -> Error {
    Error::Explained(format!(
        "the offload image has {part} version {version}; this gompx reads those of GCC {}",
        Release::known()
    ))
}

/// # Safety
/// `start` is null, or points to `len` values that live for `'a`.
unsafe fn array<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: by the caller.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}
