//! What is in scope at one instruction.

use gimli::Register;
use gimli::constants::*;

use super::Unit;
use super::die::{Die, Id};
use super::expression::{Context, Expression, Location};
use super::lines::Line;
use super::types::{LazyType, Type};
use crate::process::symbols::demangle;

/// More nested blocks and inlined calls than programs have.
const DEEPEST: usize = 128;

pub struct Scope {
    pub unit: &'static Unit,
    pub line: Option<Line>,
    pub frame_base: Option<Expression>,
    /// Whether GCC made the function out of a region of another.
    pub is_outlined: bool,
    /// The function that has the instruction, and then those that it was inlined into.
    pub functions: Vec<Function>,
    /// Optimised code says what a call calls, and with what.
    pub callee: Option<Callee>,
    pub arguments: Vec<(Register, Expression)>,
    /// A function that ends by jumping into libgomp leaves its caller's return address. If the callee has
    /// just one such jump, this is the address after it.
    pub tail_call: Option<u64>,
}

pub enum Callee {
    Defined(Die),
    Declared(&'static str),
}

pub struct Function {
    pub name: String,
    /// The innermost and latest first.
    pub locals: Vec<Local>,
}

pub struct Local {
    /// `None` if the user cannot name it here: it is GCC's own, hidden by another, or declared further down.
    pub name: Option<&'static str>,
    pub type_: LazyType,
    pub is_parameter: bool,
    /// The line of its declaration.
    pub line: Option<u64>,
    /// Whether it stays in one place. If not, its location may be that of any copy of its value.
    pub is_fixed: bool,
    ids: Vec<Id>,
    location: Option<Expression>,
}

impl Local {
    pub fn locate(&self, context: Context) -> Option<Location> {
        self.location?.locate(context)
    }

    pub fn integer(&self, context: Context) -> Option<i64> {
        let Type::Scalar { size } = *self.type_.get() else { return None };
        self.locate(context)?.read(context.process, size?)
    }

    fn new(die: &Die, pc: u64) -> Self {
        Self {
            name: variable_name(die),
            type_: LazyType::of(die),
            is_parameter: die.tag() == DW_TAG_formal_parameter,
            line: die.number(DW_AT_decl_line),
            is_fixed: die.expression(DW_AT_location).is_some(),
            ids: die.origins().map(|it| it.id()).collect(),
            location: die.location(pc),
        }
    }
}

impl Scope {
    pub fn at(unit: &'static Unit, pc: u64) -> Option<Self> {
        let (function, written) = unit.function_at(pc)?;
        let mut scope = Self {
            unit,
            line: unit.line_at(pc),
            frame_base: function.expression(DW_AT_frame_base),
            is_outlined: is_outlined(&function),
            functions: Vec::new(),
            callee: None,
            arguments: Vec::new(),
            tail_call: None,
        };
        let inner = |(_, children): &(Die, Vec<Die>)| {
            children.iter().find(|it| covers(it, pc, DEEPEST)).map(|it| (it.clone(), it.children()))
        };
        let blocks = std::iter::successors(Some((written, function.children())), inner);
        let (mut locals, mut line) =
            (Vec::<Local>::new(), scope.line.as_ref().map(|it| u64::from(it.number)));
        for (block, children) in blocks.take(DEEPEST).collect::<Vec<_>>().into_iter().rev() {
            for die in children.iter().rev() {
                if [DW_TAG_variable, DW_TAG_formal_parameter].contains(&die.tag()) {
                    let mut local = Local::new(die, pc);
                    // Until its declaration, a variable's memory holds leftovers, or another variable.
                    let is_later = line.is_some() && local.line > line && !unit.is_fortran();
                    local.name.take_if(|name| is_later || locals.iter().any(|it| it.name == Some(name)));
                    locals.push(local);
                } else if return_address(die) == pc.checked_add(1) {
                    scope.read_call(die);
                }
            }
            if block.tag() != DW_TAG_lexical_block {
                scope
                    .functions
                    .push(Function { name: function_name(&block), locals: std::mem::take(&mut locals) });
                line = block.number(DW_AT_call_line);
            }
        }
        Some(scope)
    }

    /// The function that calls libgomp, unless it has left the stack.
    pub fn own_function(&self) -> Option<&Function> {
        self.functions.first().filter(|_| self.tail_call.is_none())
    }

    pub fn local(&self, id: Id) -> Option<&Local> {
        self.functions.iter().flat_map(|it| &it.locals).find(|it| it.ids.contains(&id))
    }

    fn read_call(&mut self, call: &Die) {
        self.callee = callee(call).and_then(|die| match die.ranges().next() {
            Some(_) => Some(Callee::Defined(die)),
            None => die.symbol().map(Callee::Declared),
        });
        if let Some(Callee::Defined(function)) = &self.callee
            && let [(address, Some(name))] = tail_calls(function)[..]
            && ["GOMP_", "GOACC_", "omp_", "acc_"].iter().any(|prefix| name.starts_with(prefix))
        {
            self.tail_call = Some(address);
        }
        let argument = |die: &Die| {
            let value = die.expression(DW_AT_call_value).or(die.expression(DW_AT_GNU_call_site_value));
            die.expression(DW_AT_location)?.register().zip(value)
        };
        self.arguments = call.children().iter().filter_map(argument).collect();
    }
}

/// A block with no code of its own may still hold blocks that have some.
fn covers(die: &Die, pc: u64, depth: usize) -> bool {
    let is_block = [DW_TAG_lexical_block, DW_TAG_inlined_subroutine].contains(&die.tag());
    let is_empty = || depth > 0 && die.ranges().next().is_none();
    is_block
        && (die.ranges().any(|it| it.contains(&pc))
            || is_empty() && die.children().iter().any(|it| covers(it, pc, depth - 1)))
}

/// The return address of each tail call in a function or block, and what it calls.
fn tail_calls(block: &Die) -> Vec<(u64, Option<&'static str>)> {
    let (mut found, mut pending) = (Vec::new(), block.children());
    while let Some(die) = pending.pop() {
        if [DW_TAG_lexical_block, DW_TAG_inlined_subroutine].contains(&die.tag()) {
            pending.extend(die.children());
        } else if die.own(DW_AT_call_tail_call).or(die.own(DW_AT_GNU_tail_call)).is_some() {
            found.extend(return_address(&die).map(|it| (it, callee(&die).and_then(|it| it.symbol()))));
        }
    }
    found
}

/// DWARF 4 has call sites only as an extension, with other names.
fn return_address(die: &Die) -> Option<u64> {
    die.address(if die.tag() == DW_TAG_GNU_call_site { DW_AT_low_pc } else { DW_AT_call_return_pc })
}

fn callee(call: &Die) -> Option<Die> {
    call.reference(DW_AT_abstract_origin).or_else(|| call.reference(DW_AT_call_origin))
}

pub fn is_outlined(function: &Die) -> bool {
    function.text(DW_AT_name).is_some_and(|name| name.contains("._omp_"))
}

fn function_name(function: &Die) -> String {
    let mangled = function.symbol().filter(|symbol| symbol.starts_with("_Z"));
    demangle(mangled.or_else(|| function.text(DW_AT_name)).unwrap_or_default())
}

/// `None` for the variables that GCC makes for itself.
pub fn variable_name(die: &Die) -> Option<&'static str> {
    let name = die.text(DW_AT_name)?;
    // gfortran marks an assumed-shape argument `a` as artificial, and a region knows only its data, as `a.0`.
    let is_argument = die.tag() == DW_TAG_formal_parameter && !name.starts_with('_');
    let data =
        name.strip_suffix(".0").filter(|_| die.unit.is_fortran() && LazyType::of(die).get().is_pointer());
    let name = data.or((is_argument || name == "this" || !die.has(DW_AT_artificial)).then_some(name))?;
    (!name.starts_with("__") && !name.contains(['.', '#'])).then_some(name)
}
