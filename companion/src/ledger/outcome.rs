//! What a call does with one item.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gompx_source::Name;

use super::{Item, Part};

/// Before the call, `action` is final, and so are the copies and the release of any call but a region.
/// Afterwards it has a region's release, the device address of a new mapping that lasts, and any correction
/// that libgomp's own table has called for.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub item: Item,
    pub action: Action,
    /// The mapping that it created, found or collided with, once it had taken its reference. One that
    /// libgomp has and the ledger has not seen is `Present` with `None`.
    pub mapping: Option<Mapping>,
    /// Whether it raised the mapping's reference count, or would have if that were finite.
    pub holds_reference: bool,
    pub copies_to_device: bool,
    pub copies_from_device: bool,
    pub release: Option<Release>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Created,
    /// Also for a release or an update of mapped data. The item may be larger than the mapping.
    Present,
    /// It is not mapped, and libgomp ignores it.
    Absent,
    /// The device uses the host's bytes in place.
    Shared,
    /// libgomp is going to end the program.
    Fatal(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The item lies partly outside the mapping.
    Overlaps,
    /// The item must be new, and is not.
    AlreadyMapped,
    /// Another member of its struct was mapped without it.
    OtherMember,
    NotPresent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Kept(References),
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum References {
    Counted(usize),
    /// A `declare target` variable, or an association.
    Infinite,
    /// libgomp has the mapping, and the ledger does not.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Mapping {
    /// No other mapping on the device ever has it, and later ones have higher ones.
    pub id: u64,
    pub host: Range<usize>,
    /// The address of its first byte. libgomp can be asked only between calls, so it is never known for
    /// a mapping that ends with its region.
    pub on_device: Option<usize>,
    pub references: References,
    /// `None` for a `declare target` variable.
    pub origin: Option<Arc<Origin>>,
}

/// The directive or routine that made a mapping.
#[derive(Debug)]
pub struct Origin {
    pub construct: &'static CStr,
    pub code_address: usize,
    pub part: Part,
    /// As in [`Item::number`].
    pub number: usize,
    /// It is looked up only for a mapping that outlasts its call, or that is logged.
    pub variable: OnceLock<Name>,
}

impl Outcome {
    pub fn new(item: Item, action: Action, mapping: Option<Mapping>) -> Self {
        let (holds_reference, copies_to_device, copies_from_device) = (false, false, false);
        Self { item, action, mapping, holds_reference, copies_to_device, copies_from_device, release: None }
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.mapping.as_ref()?.origin.as_deref()
    }

    /// Records a release, and the copy that goes with it.
    pub(super) fn set_release(&mut self, release: Release) {
        self.copies_from_device =
            self.item.comes_from_device() && (release == Release::Deleted || self.item.is_always());
        self.release = Some(release);
    }
}
