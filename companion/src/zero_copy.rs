//! What libgomp is given for a construct on a device that shares the host's memory.

use std::sync::LazyLock;

use gompx_common::abi::requires::Requires;
use gompx_common::base::address::{DeviceAddr, Span};
use gompx_common::base::settings;
use gompx_common::base::sync::lock;
use gompx_common::driver::{Advice, Location};

use crate::devices::Device;
use crate::images;
use crate::maps::{self, Action, Columns, Entry, ITERATOR, List, Promotion, Residence, kind};
use crate::runtime::{Pointer, served};

/// Moving less would cost more than the fault that it saves, and drag along its neighbours on the stack.
const SMALLEST_PREFETCH: usize = 16 << 10;

/// `GOMPX_USM_MAPS`: what a map that the user wrote does on a sharing device.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ExplicitMaps {
    Ignore,
    Prefetch,
    Copy,
}

impl ExplicitMaps {
    fn get() -> Self {
        static SETTING: LazyLock<Option<ExplicitMaps>> = LazyLock::new(|| {
            let choices = [
                ("ignore", ExplicitMaps::Ignore),
                ("prefetch", ExplicitMaps::Prefetch),
                ("copy", ExplicitMaps::Copy),
            ];
            settings::choice(c"GOMPX_USM_MAPS", &choices)
        });
        // `self_maps` promises that there are no copies, and without a requirement there is the default.
        // Kernels use a `link` variable in place, and a pointer in that would lead past a copy.
        let may_copy = || {
            images::requires() & Requires::SHARING == Requires::UNIFIED_SHARED_MEMORY
                && !images::has_link_variables()
        };
        SETTING.filter(|&setting| setting != Self::Copy || may_copy()).unwrap_or(Self::Ignore)
    }
}

pub fn copies_explicit_maps() -> bool {
    ExplicitMaps::get() == ExplicitMaps::Copy
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Directive {
    Region,
    Data,
    Enter,
    Exit,
    Update,
}

/// A construct's entries, and what becomes of each.
pub struct Plan {
    entries: Vec<Entry>,
    actions: Vec<Action>,
    /// What libgomp is given.
    pub list: List,
}

impl Plan {
    /// # Safety
    /// The entries and `depend` are GCC's for one construct.
    pub unsafe fn new(
        device: &Device,
        directive: Directive,
        given: impl Iterator<Item = Columns> + Clone,
        depend: Pointer,
    ) -> Self {
        // What has a copy can depend on the tasks that the construct waits for, so once there are
        // copies, those tasks are finished first.
        // SAFETY: by the caller.
        let finish_dependences =
            || (!depend.is_null()).then(|| unsafe { served().GOMP_taskwait_depend(depend) });
        device.has_copies().then(finish_dependences);
        // SAFETY: by the caller.
        let entries = Vec::from_iter(given.clone().map(|columns| unsafe { read_entry(columns) }));

        let setting = ExplicitMaps::get();
        let copies =
            setting == ExplicitMaps::Copy && !matches!(directive, Directive::Exit | Directive::Update);
        let has_copy =
            |address| matches!(device.residence(address, false), Residence::Mapped | Residence::Fixed);
        let actions = loop {
            let residence = |address| device.residence(address, copies);
            let actions = maps::decide(&entries, residence, |range| device.is_partly_mapped(range));
            let promotion = lock(&device.shared_maps).take_promotion(&entries, &actions, has_copy);
            if promotion.objects.is_empty() {
                break actions;
            }
            finish_dependences();
            // SAFETY: the program has mapped all of that.
            unsafe { promote(device, promotion) };
        };
        match directive {
            Directive::Data | Directive::Enter => lock(&device.shared_maps).enter(&entries, &actions),
            Directive::Exit => lock(&device.shared_maps).exit(&entries, &actions),
            Directive::Region | Directive::Update => {}
        }
        for (entry, &action) in entries.iter().zip(&actions) {
            let is_copied = action == Action::Keep && !entry.extent().is_empty();
            if is_copied && device.residence(entry.address, false) == Residence::Shared {
                device.note_copy(entry.address);
            } else if action == Action::ByValue && setting == ExplicitMaps::Prefetch {
                prefetch(device, directive, *entry);
            }
        }

        let rewritten = |((entry, &action), (address, ..)): ((&Entry, &Action), Columns)| {
            // The stand-alone directives have no slots to fill, and can die of a by-value entry.
            let is_dropped = match action {
                Action::Keep => false,
                Action::ByValue => !matches!(directive, Directive::Region | Directive::Data),
                Action::Refresh => matches!(directive, Directive::Exit | Directive::Update),
            };
            let (kind, size) = entry.rewritten(action);
            (!is_dropped).then_some((address, size, kind))
        };
        let list = entries.iter().zip(&actions).zip(given).filter_map(rewritten).collect();
        Self { entries, actions, list }
    }

    /// For the end of a `target data`: the `exit data` for those entries of which libgomp knows nothing.
    pub fn undone(&self) -> Vec<Columns> {
        let unknown = self.entries.iter().zip(&self.actions).filter(|&(_, &action)| action != Action::Keep);
        let is_its_own =
            |&(entry, &action): &(&Entry, &Action)| action == Action::ByValue || entry.extent().is_empty();
        unknown.filter(is_its_own).filter_map(|(entry, _)| entry.undone()).collect()
    }
}

/// # Safety
/// The columns are GCC's for one entry.
unsafe fn read_entry((address, size, kind): Columns) -> Entry {
    // SAFETY: an iterator's list is a count, and then an address and a size for each range.
    let address = if size == ITERATOR { unsafe { first_of_list(address as *const usize) } } else { address };
    // SAFETY: the entry is that of a host pointer, which libgomp would read too.
    Entry::new(address, size, kind, |pointer| unsafe { (pointer as *const usize).read_unaligned() })
}

/// Gives libgomp the maps that it was spared. Each of its counts takes a directive.
///
/// # Safety
/// The objects still exist.
unsafe fn promote(device: &Device, Promotion { objects, attachments }: Promotion) {
    let enter = |count, entry| {
        // SAFETY: by the caller.
        (0..count).for_each(|_| unsafe { List::from_iter([entry]).enter_or_exit(device.number, 0) })
    };
    for (start, object) in objects {
        device.note_copy(start);
        enter(object.references, (start, object.end - start, object.alignment << 8 | u16::from(kind::TO)));
    }
    for (pointer, attachment) in attachments {
        // This kind of attach does not mind if the data has been unmapped since.
        enter(attachment.count, (pointer, attachment.bias, kind::ATTACH_ZERO_LENGTH.into()));
    }
}

unsafe fn first_of_list(list: *const usize) -> usize {
    // SAFETY: by the caller.
    unsafe { if *list == 0 { 0 } else { *list.add(1) } }
}

/// Moves the pages to where a copy would have gone. It is only a hint, so a refusal is no error.
fn prefetch(device: &Device, directive: Directive, entry: Entry) {
    let to = match directive {
        Directive::Region | Directive::Data | Directive::Enter => Location::Device,
        Directive::Update if entry.is_to_device() => Location::Device,
        Directive::Update => Location::Host,
        Directive::Exit => return,
    };
    if entry.is_explicit_data() && entry.size >= SMALLEST_PREFETCH {
        let range = Span { start: DeviceAddr(entry.address as u64), len: entry.size as u64 };
        (device.open().plugin.advise)(device.ordinal, range, Advice::Prefetch(to));
    }
}
