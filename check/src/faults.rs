//! Says what a kernel's fault means for the program's data.

use std::ops::Range;
use std::sync::Arc;

use gompx_sim_core::fault::{Cause, KernelFault};
use gompx_sim_core::memory::{Access, BadAccess, Why};
use gompx_source::Frame;

use crate::findings::{Construct, Finding, Kind, Location, Note};
use crate::memory::{self, Data, Label};
use crate::regions::Region;
use crate::{host, run};

const MAP_IT: &str = "map the data that it points to, as in map(to: p[0:n]) or copyin(p[0:n])";

/// Finds mapped data that holds a pointer into a range.
pub type HolderOf<'a> = &'a mut dyn FnMut(Range<u64>) -> Option<Arc<Data>>;

pub fn report(fault: &KernelFault, at: Location, region: Option<&Region>, holder_of: HolderOf) {
    run::break_off();
    let explained = match fault.cause {
        Cause::Memory(bad) => explain(bad, at.clone(), region, holder_of),
        _ => None,
    };
    let (finding, cure) =
        explained.unwrap_or_else(|| (Finding::error(Kind::KernelFault, at, fault.cause.to_string()), ""));
    finding.notes(region.map(Region::note)).report_always(cure);
}

pub fn out_of_bounds(data: &Data, address: u64, access: Access, at: Location) -> (Finding, &'static str) {
    let size = data.range.end - data.range.start;
    let side = if address < data.range.start { "before the start" } else { "past the end" };
    let (what, cure) = match data.label.host {
        Some(_) => ("the mapped", "map a section that has all that the kernel uses, or correct the index"),
        None => ("the allocated", "allocate more, or correct the index"),
    };
    let message = format!("a kernel {access}s {}, {side} of {what} {size} bytes", data.element(address));
    (Finding::error(Kind::OutOfBounds, at, message).about(&data.label).notes(data.origin_note()), cure)
}

fn explain(
    bad: BadAccess,
    at: Location,
    region: Option<&Region>,
    holder_of: HolderOf,
) -> Option<(Finding, &'static str)> {
    let BadAccess { access, address, why } = bad;
    let not_mapped = |message| Finding::error(Kind::NotMapped, at.clone(), message);
    Some(match why {
        Why::PastEnd { start, .. } | Why::BeforeStart { start, .. } => {
            out_of_bounds(&*memory::nearest(start, address)?, address, access, at)
        }
        Why::Freed { .. } => {
            let freed = memory::remains_at(address)?;
            let element = freed.label.element((address - freed.range.start).cast_signed());
            let note: Option<Note> =
                freed.unmapped_by.map(|by| by.note(format!("the mapping ended with this {by}")));
            (
                not_mapped(format!(
                    "a kernel {access}s {element} through a pointer to a device copy that has been freed"
                ))
                .notes(note),
                "keep the data mapped for longer; a device pointer to it, or a mapped structure's, does not follow it to a new mapping",
            )
        }
        Why::HostMemory => {
            let object = host::object_of(Frame::default(), &(address as usize..address as usize + 1));
            let object = object.unwrap_or(address as usize..address as usize + 1);
            let pointer = region
                .and_then(|it| it.unmapped.iter().find(|it| it.host.is_some_and(|at| object.contains(&at))));
            let what = match (pointer, region.and_then(|it| gompx_source::name(it.frame?, object.clone()))) {
                (Some(label), _) => label.element(address.wrapping_sub(label.host? as u64).cast_signed()),
                (None, Some(name)) => format!("'{}'", name.element(address as usize)),
                (None, None) => format!("host memory at {address:#x}"),
            };
            let holder = holder_of(object.start as u64..object.end as u64).filter(|_| pointer.is_none());
            let Some(holder) = holder else {
                return Some((not_mapped(format!("a kernel {access}s {what}, which is not mapped")), MAP_IT));
            };
            let (label, at) =
                (&holder.label, holder.label.made_by.map(Construct::location).unwrap_or_default());
            let (note, cure) = if holder.range.end - holder.range.start == size_of::<usize>() as u64 {
                (
                    format!("the pointer {label} is copied to the device as it is"),
                    "name its data in a clause of the kernel's own construct, as in map(p[0:n]) or present(p[0:n])",
                )
            } else {
                (
                    format!("{label} is mapped, but a pointer in it still leads to the host's data"),
                    "map that member's data as well, as in map(to: s, s.p[0:n]) or copyin(s, s%p)",
                )
            };
            (
                not_mapped(format!("a kernel {access}s {what} at the host's address")).notes([at.note(note)]),
                cure,
            )
        }
        // libgomp 12 and 13 pass null for a pointer to data that is not mapped.
        Why::Null => {
            let unmapped = Vec::from_iter(region?.unmapped.iter().map(Label::to_string));
            let pointers = (!unmapped.is_empty()).then(|| unmapped.join(" or "))?;
            (
                not_mapped(format!(
                    "a kernel {access}s through a null pointer, which it gets for {pointers}, whose data is not mapped"
                )),
                MAP_IT,
            )
        }
        _ => return None,
    })
}
