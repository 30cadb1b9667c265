//! The true extent of static and stack objects.

use std::ops::Range;

use crate::call::Call;
use crate::dwarf::expression::Context;
use crate::dwarf::scope::{Function, Local};
use crate::dwarf::types::Type;
use crate::naming::{qualify, statics_in, symbol_name};
use crate::process::Process;
use crate::{Frame, Name};

/// The whole static or stack object that holds a host address, if that is certain.
///
/// A member's object is its structure, and a common block is one object. The stack objects are those
/// of the call and its callers. Static ones are found with any frame, even the default one.
/// GCC seldom keeps the length of a variable-length array that is mapped, and then there is no answer.
pub fn object_at(frame: Frame, address: usize) -> Option<(Range<usize>, Name)> {
    let (process, address) = (Process::now(), address as u64);
    let on_stack = || on_stack(Call::new(&process, frame.into())?, address);
    let (extent, name) = static_object(&process, address).or_else(on_stack)?;
    Some((extent.start as usize..extent.end as usize, name))
}

/// The symbol has the size, since a type leaves out a flexible array member.
fn static_object(process: &Process, address: u64) -> Option<(Range<u64>, Name)> {
    let object = process.object_at(address)?;
    let symbol = object.symbols().at(address).filter(|it| it.is_data)?;
    let described = statics_in(object, symbol).iter().find_map(|it| {
        measure(it.name, it.address, it.type_.get(), process.into()).filter(|found| found.0 == symbol.extent)
    });
    described.or_else(|| Some((symbol.extent.clone(), symbol_name(object, symbol)?)))
}

fn on_stack(innermost: Call, address: u64) -> Option<(Range<u64>, Name)> {
    let [Owner { function, extent, name, .. }] = owners_on_stack(innermost, address)?.1.try_into().ok()?;
    Some((extent, qualify(name, function, innermost.site)))
}

pub struct Owner {
    pub function: &'static Function,
    pub local: &'static Local,
    extent: Range<u64>,
    name: Name,
}

/// The variable that holds an address, with its frame. If others overlap it, because they share a slot or
/// are equivalenced, they come too: the memory could be any one's.
pub fn owners_on_stack(innermost: Call, address: u64) -> Option<(Call, Vec<Owner>)> {
    let frame = |call: &Call| call.registers.stack_pointer..call.cfa.unwrap_or(0);
    let call = innermost.stack().find(|call| frame(call).contains(&address))?;
    let (scope, context) = (call.site.scope()?, Context::from(&call));
    let owner = |function, local: &'static Local| {
        let type_ = local.type_.get();
        // A dummy argument is a view of some other object, with any bounds that its procedure likes.
        let is_view = local.is_parameter && scope.unit.is_fortran();
        let is_object = !is_view && (local.is_fixed || matches!(type_, Type::Array(_)));
        let (extent, name) =
            measure(local.name.filter(|_| is_object)?, local.locate(context)?.address()?, type_, context)?;
        (extent.end <= frame(&call).end).then_some(Owner { function, local, extent, name })
    };
    let owners = scope
        .functions
        .iter()
        .flat_map(|function| function.locals.iter().filter_map(move |it| owner(function, it)));
    let mut owners: Vec<_> = owners.collect();
    let extent = owners.iter().find(|it| it.extent.contains(&address))?.extent.clone();
    owners.retain(|it| it.extent.start < extent.end && extent.start < it.extent.end);
    Some((call, owners))
}

fn measure(name: &str, address: u64, type_: &Type, context: Context) -> Option<(Range<u64>, Name)> {
    let (size, layout) = type_.measure(address, context)?;
    Some((address..address.checked_add(size)?, Name { text: name.into(), layout }))
}
