//! Registers images with libgomp, without the requirements that would set its shared-memory flag.

#![expect(non_snake_case, reason = "they have libgomp's names")]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};
use std::slice;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};

use gompx_common::abi::image::Format;
use gompx_common::abi::program::HostVariable;
use gompx_common::abi::requires::Requires;
use gompx_common::abi::vendor::Vendor;
use gompx_common::base::address::{DeviceAddr, Span};
use gompx_common::base::loader;
use gompx_common::base::sync::lock;
use gompx_common::link::{CompanionLink, ImageFacts};

use crate::runtime::{Pointer, Runtime, served};
use crate::{check, fatal, loaded_files, plugins, routing, source};

const SHARING: u32 = Requires::SHARING.bits();

struct Image {
    /// What the program passed.
    data: usize,
    /// What the plugin will be given.
    descriptor: usize,
    mask: u32,
    variables: Vec<HostVariable>,
    functions: Span,
    /// The mask and the descriptor, if libgomp was given a copy of them.
    copy: Option<Vec<usize>>,
}

static IMAGES: Mutex<Vec<Image>> = Mutex::new(Vec::new());
/// The variables of all images, by address.
static VARIABLES: RwLock<BTreeMap<usize, HostVariable>> = RwLock::new(BTreeMap::new());
static REGISTERED: AtomicUsize = AtomicUsize::new(0);
static MASK: AtomicU32 = AtomicU32::new(0);
/// A bit for each vendor that has had an image, by its device type.
static SEEN_TYPES: AtomicU32 = AtomicU32::new(0);

pub fn requires() -> Requires {
    Requires::from_mask(MASK.load(Ordering::Relaxed))
}

pub fn has_seen(vendor: &Vendor) -> bool {
    SEEN_TYPES.load(Ordering::Relaxed) >> vendor.device_type & 1 != 0
}

pub fn registered_so_far() -> usize {
    REGISTERED.load(Ordering::Relaxed)
}

pub fn variables() -> Vec<HostVariable> {
    VARIABLES.read().unwrap_or_else(PoisonError::into_inner).values().copied().collect()
}

pub fn has_link_variables() -> bool {
    VARIABLES.read().unwrap_or_else(PoisonError::into_inner).values().any(|variable| variable.is_link())
}

/// The `declare target` variable that holds `address`.
pub fn variable_at(address: usize) -> Option<HostVariable> {
    let variables = VARIABLES.read().unwrap_or_else(PoisonError::into_inner);
    variables
        .range(..=address)
        .next_back()
        .map(|(_, &variable)| variable)
        .filter(|variable| variable.range().contains(&address))
}

pub unsafe extern "C" fn GOMP_offload_register_ver(
    version: c_uint,
    host_table: Pointer,
    kind: c_int,
    mut data: Pointer,
) {
    loaded_files::record();
    routing::task_waits::divert_if_checked();
    let known = Vendor::of_type(kind as u32).zip(Format::of_version(version).ok());
    if let Some((vendor, format)) = known.filter(|_| !plugins::in_use().is_empty()) {
        // The companion stays loaded, and may not see the `dlclose` that would unload libgomp.
        served().libgomp.as_ref().inspect(|libgomp| libgomp.keep_loaded());
        // SAFETY: the arguments are those of GCC's own constructor, in a format that is known.
        let image = unsafe { Image::new(vendor, format, host_table.cast(), data.cast()) };
        data = image.passed();
        note_requirements(image.mask);
        let mut variables = VARIABLES.write().unwrap_or_else(PoisonError::into_inner);
        variables.extend(image.variables.iter().map(|&variable| (variable.address, variable)));
        drop(variables);
        if let Some(checker) = check::checker() {
            image.variables.iter().filter(|it| !it.is_link()).for_each(|it| checker.declare(it.range()));
        }
        lock(&IMAGES).push(image);
        REGISTERED.fetch_add(1, Ordering::Relaxed);
        SEEN_TYPES.fetch_or(1 << vendor.device_type, Ordering::Relaxed);
        // A run that never asks for a device gets its report, too.
        plugins::in_use().iter().for_each(|plugin| (plugin.start_events)());
    }
    // SAFETY: a copy of the data lives until the image is unregistered.
    unsafe { served().GOMP_offload_register_ver(version, host_table, kind, data) }
}

pub unsafe extern "C" fn GOMP_offload_unregister_ver(
    version: c_uint,
    host_table: Pointer,
    kind: c_int,
    data: Pointer,
) {
    let image = lock(&IMAGES).extract_if(.., |image| image.data == data.addr()).next();
    // SAFETY: libgomp gets what it was given when the image was registered.
    unsafe {
        served().GOMP_offload_unregister_ver(
            version,
            host_table,
            kind,
            image.as_ref().map_or(data, Image::passed),
        )
    };
    let mut variables = VARIABLES.write().unwrap_or_else(PoisonError::into_inner);
    image
        .iter()
        .flat_map(|image| &image.variables)
        .for_each(|variable| _ = variables.remove(&variable.address));
}

impl Image {
    /// # Safety
    /// `host_table` and `data` are GCC's, and `data` is an image of that vendor and format.
    unsafe fn new(
        vendor: &Vendor,
        format: Format,
        host_table: *const [*const HostVariable; 4],
        data: *const usize,
    ) -> Self {
        // SAFETY: the table starts with the bounds of the functions, and then those of the variables.
        let (variables, functions) = unsafe {
            let [first, last, start, end] = *host_table;
            let len = last.addr().saturating_sub(first.addr()) as u64;
            let variables = if start >= end {
                &[]
            } else {
                slice::from_raw_parts(start, end.offset_from_unsigned(start))
            };
            (variables.to_vec(), Span { start: DeviceAddr::from_ptr(first.cast()), len })
        };
        let mut image = Self {
            data: data.expose_provenance(),
            descriptor: data.addr(),
            mask: 0,
            variables,
            functions,
            copy: None,
        };
        if format.has_mask() {
            // SAFETY: by the caller.
            let words =
                unsafe { slice::from_raw_parts(data, 1 + vendor.descriptor_bytes / size_of::<usize>()) };
            image.mask = words[0] as u32;
            if image.mask & SHARING != 0 {
                image.copy = Some([&[words[0] & !(SHARING as usize)], &words[1..]].concat());
            }
            image.descriptor = image.passed().addr() + size_of::<usize>();
        }
        image
    }

    fn passed(&self) -> Pointer {
        self.copy.as_ref().map_or(self.data as Pointer, |copy| copy.as_ptr().cast_mut().cast())
    }
}

/// libgomp compares the masks of a program's images, but cannot see the bits that are kept from it.
fn note_requirements(mask: u32) {
    let earlier = if mask == 0 { 0 } else { MASK.swap(mask, Ordering::Relaxed) };
    if earlier != 0 && (earlier ^ mask) & SHARING != 0 {
        fatal(
            "OpenMP 'requires' directive with 'unified_shared_memory' or 'self_maps' specified only in some compilation units",
        );
    }
}

#[unsafe(export_name = "gompx_companion_link_4")]
static LINK: CompanionLink = CompanionLink {
    serves,
    mask,
    describe,
    place: source::tell_place,
    place_of_function: source::tell_place_of_function,
    variable: source::tell_variable,
};

extern "C" fn mask() -> u32 {
    MASK.load(Ordering::Relaxed)
}

extern "C" fn serves(libgomp: usize) -> bool {
    let gets_the_calls = SEEN_TYPES.load(Ordering::Relaxed) != 0 || routing::is_first();
    gets_the_calls
        && !plugins::in_use().is_empty()
        && loader::with_object_at(libgomp, Runtime::of).is_some_and(Runtime::serve)
}

extern "C" fn describe(descriptor: usize, facts: &mut ImageFacts) -> bool {
    let images = lock(&IMAGES);
    let found = images.iter().find(|image| image.descriptor == descriptor);
    found
        .map(|image| {
            *facts = ImageFacts {
                mask: image.mask,
                variables: image.variables.as_ptr(),
                variable_count: image.variables.len(),
                functions: image.functions,
            }
        })
        .is_some()
}
