//! Registers images with libgomp, without the requirements that would set its shared-memory flag.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_uint};
use std::slice;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError, RwLock};

use gompx_capi::gomp;
use gompx_common::capability::Requires;
use gompx_common::link::{CompanionLink, ImageFacts};
use gompx_common::program::HostVariable;
use gompx_common::sync::lock;

use crate::libgomp::{self, Pointer};
use crate::{fatal, plugins};

const SHARING: u32 = Requires::SHARING.bits();

struct Image {
    /// What the program passed.
    data: usize,
    /// What the plugin will be given.
    descriptor: usize,
    mask: u32,
    variables: Vec<HostVariable>,
    /// The mask and the descriptor, if libgomp was given a copy of them.
    copy: Option<Vec<usize>>,
}

static IMAGES: Mutex<Vec<Image>> = Mutex::new(Vec::new());
/// Of all images, by address.
static VARIABLES: RwLock<BTreeMap<usize, HostVariable>> = RwLock::new(BTreeMap::new());
static MASK: AtomicU32 = AtomicU32::new(0);
static HAS_SEEN_IMAGE: AtomicBool = AtomicBool::new(false);

pub fn requires() -> Requires {
    Requires::from_mask(MASK.load(Ordering::Relaxed))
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

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_offload_register_ver(
    version: c_uint,
    host_table: Pointer,
    kind: c_int,
    mut data: Pointer,
) {
    let descriptor_bytes = match kind as u32 {
        gomp::GOMP_TYPE_NVPTX => Some(size_of::<gomp::gomp_nvptx_image>()),
        gomp::GOMP_TYPE_GCN => Some(size_of::<gomp::gomp_gcn_image>()),
        _ => None,
    };
    if let Some(bytes) =
        descriptor_bytes.filter(|_| (1..=3).contains(&(version >> 16)) && !plugins::in_use().is_empty())
    {
        // SAFETY: the arguments are those of GCC's own constructor, in a format that is known.
        let image = unsafe { Image::new(version, host_table.cast(), data.cast(), bytes) };
        data = image.passed();
        note_requirements(image.mask);
        let mut variables = VARIABLES.write().unwrap_or_else(PoisonError::into_inner);
        variables.extend(image.variables.iter().map(|&variable| (variable.address, variable)));
        lock(&IMAGES).push(image);
        HAS_SEEN_IMAGE.store(true, Ordering::Relaxed);
        // A run that never asks for a device gets its report, too.
        plugins::in_use().iter().for_each(|plugin| (plugin.start_events)());
    }
    // SAFETY: a copy of the data lives until the image is unregistered.
    unsafe { libgomp::GOMP_offload_register_ver(version, host_table, kind, data) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn GOMP_offload_unregister_ver(
    version: c_uint,
    host_table: Pointer,
    kind: c_int,
    data: Pointer,
) {
    let image = lock(&IMAGES).extract_if(.., |image| image.data == data.addr()).next();
    // SAFETY: libgomp gets what it was given when the image was registered.
    unsafe {
        libgomp::GOMP_offload_unregister_ver(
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
    /// `host_table` and `data` are GCC's, and `data` holds a descriptor of `bytes` bytes.
    unsafe fn new(
        version: c_uint,
        host_table: *const [*const HostVariable; 4],
        data: *const usize,
        bytes: usize,
    ) -> Self {
        // SAFETY: the table starts with the bounds of the functions, and then those of the variables.
        let variables = unsafe {
            let [_, _, start, end] = *host_table;

            if start >= end {
                Vec::new()
            } else {
                slice::from_raw_parts(start, end.offset_from_unsigned(start)).to_vec()
            }
        };
        let mut image =
            Self { data: data.expose_provenance(), descriptor: data.addr(), mask: 0, variables, copy: None };
        // From GCC 13, the mask comes first.
        if version >> 16 > 1 {
            // SAFETY: by the caller.
            let words = unsafe { slice::from_raw_parts(data, 1 + bytes / size_of::<usize>()) };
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

#[unsafe(export_name = "gompx_companion_link_1")]
static LINK: CompanionLink = CompanionLink { is_engaged, mask, describe };

/// Being loaded is not enough: linked into a library only, the companion may come after libgomp.
fn is_interposed() -> bool {
    // SAFETY: the name is a C string.
    let first = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"GOMP_offload_register_ver".as_ptr()) };
    let here = gompx_common::link::loaded_symbol(c"libgompx.so.1", c"GOMP_offload_register_ver");
    HAS_SEEN_IMAGE.load(Ordering::Relaxed) || first == here
}

extern "C" fn mask() -> u32 {
    MASK.load(Ordering::Relaxed)
}

extern "C" fn is_engaged() -> bool {
    is_interposed() && !plugins::in_use().is_empty()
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
            }
        })
        .is_some()
}
