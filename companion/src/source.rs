//! The program's own names for its code and data.

use std::ops::Range;

use gompx_common::base::loader;
use gompx_common::link::Reply;

use crate::observe::{self, Call};

/// The place of the call that returns to this address.
pub fn place(return_address: usize) -> String {
    let in_object = loader::with_object_at(return_address, |object| {
        let file = object.name.to_string_lossy().rsplit('/').next().unwrap_or_default().to_owned();
        Some(format!("{file}+{:#x}", return_address - object.extent().start))
    });
    in_object.unwrap_or_else(|| format!("{return_address:#x}"))
}

/// The variable of the call's frame that holds these bytes, or points to them.
pub fn variable(_call: &Call, _bytes: Range<usize>) -> Option<String> {
    None
}

pub extern "C" fn tell_place(return_address: usize, reply: &mut Reply) {
    reply.set(&place(return_address));
}

pub extern "C" fn tell_variable(address: usize, len: usize, reply: &mut Reply) {
    let name = observe::with_current(|call| variable(call, address..address.saturating_add(len)));
    name.flatten().inspect(|name| reply.set(name));
}
