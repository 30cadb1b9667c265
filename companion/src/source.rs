//! The program's own names for its code and data, for the ledger and for the plugins.

use std::ops::Range;

use gompx_common::link::Reply;
use gompx_source::Name;
pub use gompx_source::place;

use crate::observe::{self, Call};

/// The variable that holds these bytes, or points to them, as the call's directive would name it.
pub fn variable(call: &Call, bytes: Range<usize>) -> Option<Name> {
    gompx_source::name(call.start.unwrap_or(call.caller).into(), bytes)
}

pub extern "C" fn tell_place(return_address: usize, reply: &mut Reply) {
    reply.set(&place(return_address).to_string());
}

pub extern "C" fn tell_place_of_function(function: usize, reply: &mut Reply) {
    reply.set(&gompx_source::place_of_function(function).to_string());
}

pub extern "C" fn tell_variable(address: usize, len: usize, reply: &mut Reply) {
    let name = observe::with_current(|call| variable(call, address..address.saturating_add(len)));
    name.flatten().inspect(|name| reply.set(name.as_str()));
}
