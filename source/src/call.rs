//! A call in progress, and what is known of the instruction that made it.

use std::sync::OnceLock;

use gimli::Register;

use crate::Place;
use crate::dwarf::expression::Context;
use crate::dwarf::scope::{Callee, Scope};
use crate::naming::Candidates;
use crate::process::Process;
use crate::process::frame::Registers;
use crate::process::loader::Object;
use crate::process::unwind::Rules;

/// How many callers are searched for a variable.
const CALLERS: usize = 24;

/// An instruction, with the answers that do not change from one visit to the next.
pub struct Site {
    pub object: &'static Object,
    pub pc: u64,
    pub place_of_call: OnceLock<Place>,
    pub place_of_function: OnceLock<Place>,
    pub candidates: OnceLock<Candidates>,
    rules: OnceLock<Option<Rules>>,
    scope: OnceLock<Option<Scope>>,
}

impl Site {
    pub fn new(object: &'static Object, pc: u64) -> Self {
        let (place_of_call, place_of_function, candidates, rules, scope) = Default::default();
        Self { object, pc, place_of_call, place_of_function, candidates, rules, scope }
    }

    pub fn scope(&self) -> Option<&Scope> {
        self.scope.get_or_init(|| Scope::at(self.object.debug_info()?.unit_at(self.pc)?, self.pc)).as_ref()
    }

    fn rules(&self) -> Option<&Rules> {
        self.rules.get_or_init(|| Rules::at(self.object, self.pc)).as_ref()
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub process: &'a Process,
    pub site: &'static Site,
    pub registers: Registers,
    /// The top of the frame that makes the call.
    pub cfa: Option<u64>,
}

impl<'a> Call<'a> {
    pub fn new(process: &'a Process, registers: Registers) -> Option<Self> {
        // The return address itself may belong to the next line, scope or function.
        let pc = registers.return_address.checked_sub(1)?;
        let call = Self { process, site: process.object_at(pc)?.site(pc), registers, cfa: None };
        Some(Self { cfa: call.site.rules().and_then(|rules| rules.cfa(&call)), ..call })
    }

    pub fn caller(&self) -> Option<Self> {
        Self::new(self.process, self.site.rules()?.caller(self)?)
    }

    /// This call and those that led to it. Other libraries' are left out, since their debug information
    /// can take long to read and has none of the user's variables.
    pub fn stack(self) -> impl Iterator<Item = Self> {
        let is_users =
            move |object: &Object| std::ptr::eq(object, self.site.object) || self.process.is_program(object);
        std::iter::successors(Some(self), Self::caller)
            .take(CALLERS)
            .filter(move |it| is_users(it.site.object))
    }

    /// Whether this is the address of one of the tables that GCC builds for a construct.
    pub fn is_table(&self, address: u64) -> bool {
        self.site.scope().is_some_and(|scope| {
            matches!(scope.callee, Some(Callee::Declared(name)) if name.starts_with("GOMP_") || name.starts_with("GOACC_"))
                && scope.arguments.iter().any(|(_, value)| value.value(self.into()) == Some(address))
        })
    }

    /// What an argument register held when this function was entered, if the caller can still tell.
    pub fn entry_value(&self, register: Register, depth: u32) -> Option<u64> {
        let caller = self.stack().nth(1).filter(|it| Some(it.registers.stack_pointer) == self.cfa)?;
        let (scope, function) = (caller.site.scope()?, self.site.object.symbols().at(self.site.pc)?);
        // After a tail call, the caller's arguments are those of some other function.
        let is_direct = match scope.callee.as_ref()? {
            Callee::Defined(die) => die.ranges().any(|it| it.start == function.extent.start),
            Callee::Declared(name) => *name == function.name,
        };
        let (_, value) = scope.arguments.iter().find(|it| is_direct && it.0 == register)?;
        value.value(Context { depth, ..(&caller).into() })
    }
}
