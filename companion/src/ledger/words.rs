//! How messages name items, mappings and places.

use std::ffi::CStr;
use std::ops::Range;

use gompx_source::Name;

use super::{Action, Item, Mapping, Outcome, Part};
use crate::observe::Call;
use crate::source;

/// Gives the call's new mappings their variables' names, while its frame still exists.
pub fn name_new_mappings(call: &Call, outcomes: &[Outcome]) {
    for outcome in outcomes.iter().filter(|outcome| outcome.action == Action::Created) {
        if let Some((origin, name)) = outcome.origin().zip(variable(call, outcomes, &outcome.item)) {
            origin.variable.get_or_init(|| name);
        }
    }
}

/// A descriptor or a pointer goes by the name of its data, which comes before it.
fn variable(call: &Call, outcomes: &[Outcome], item: &Item) -> Option<Name> {
    let data = || {
        let first = outcomes.partition_point(|other| other.item.number < item.number);
        outcomes.get(first).map(|it| &it.item).filter(|it| it.number == item.number && it.part == Part::Data)
    };
    let own = || source::variable(call, item.host.clone());
    match item.part {
        Part::Data | Part::Lookup => own(),
        Part::Descriptor | Part::Pointer => {
            data().and_then(|it| source::variable(call, it.host.clone())).or_else(own)
        }
    }
}

/// The item by its name in this frame, or else by that of its mapping, or else by its number.
pub fn item(call: &Call, outcomes: &[Outcome], outcome: &Outcome) -> String {
    let Item { part, number, ref host, .. } = outcome.item;
    let is_its_own = |_: &&Mapping| !matches!(outcome.action, Action::Fatal(_));
    let known = outcome.mapping.as_ref().filter(is_its_own).and_then(|it| it.origin.as_ref()?.variable.get());
    let name = match known {
        Some(known) if outcome.action == Action::Created => Some(known.clone()),
        _ => variable(call, outcomes, &outcome.item).or(known.cloned()),
    };
    part_of(part, name.as_ref(), number, host)
}

/// The variable that a mapping was made for.
pub fn mapped_item(call: &Call, mapping: &Mapping) -> String {
    let host = &mapping.host;
    match &mapping.origin {
        Some(origin) => part_of(origin.part, origin.variable.get(), origin.number, host),
        None => part_of(Part::Data, source::variable(call, host.clone()).as_ref(), 1, host),
    }
}

fn part_of(part: Part, name: Option<&Name>, number: usize, host: &Range<usize>) -> String {
    let name = match name {
        Some(name) if part == Part::Data => format!("'{}'", name.section(host.clone())),
        Some(name) => format!("'{name}'"),
        None => format!("item {} at {:#x}", number.max(1), host.start),
    };
    match part {
        Part::Data | Part::Lookup => name,
        Part::Descriptor => format!("the array descriptor of {name}"),
        Part::Pointer => format!("the pointer to {name}"),
    }
}

/// What made a mapping, as in "target data at main.c:12".
pub fn origin(mapping: &Mapping) -> String {
    mapping.origin.as_ref().map_or("its declaration".into(), |it| construct(it.construct, it.code_address))
}

pub fn construct(name: &CStr, code_address: usize) -> String {
    format!("{} at {}", name.to_string_lossy(), source::place(code_address))
}

pub fn bytes(count: usize) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
