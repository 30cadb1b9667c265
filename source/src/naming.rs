//! Chooses a name for memory. Often several are true, so those nearest to the directive are tried first.

use std::ops::Range;

use crate::call::{Call, Site};
use crate::dwarf::expression::Location;
use crate::dwarf::index::Static;
use crate::dwarf::scope::{Function, Local, Scope};
use crate::dwarf::types::Type;
use crate::extent::owners_on_stack;
use crate::process::symbols::{self, Symbol};
use crate::process::{Process, loader::Object};
use crate::search::Search;
use crate::statement::{Statement, Text};
use crate::{Frame, Name};

/// How many members a name may go through, if the statement spells them out and if not.
const SPELT_MEMBERS: u32 = 8;
const GUESSED_MEMBERS: u32 = 3;

/// The variable that some host memory is, in the terms of the call that maps it.
///
/// The range may be empty, or run past the variable's end. There is no name for GCC's temporaries, or
/// where the optimiser has left no trace of the variable. Without `-g`, only static variables have one.
pub fn name(frame: Frame, range: Range<usize>) -> Option<Name> {
    let (process, range) = (Process::now(), range.start as u64..range.end as u64);
    let call = Call::new(&process, frame.into());
    let in_scope = |find: fn(&Candidates, &Call, &Range<u64>) -> Option<Name>| {
        let call = call.as_ref()?;
        find(Candidates::at(call.site)?, call, &range)
    };
    in_scope(Candidates::directly)
        .or_else(|| static_variable(&process, &range))
        .or_else(|| in_scope(Candidates::through_members))
        .or_else(|| in_callers(call?, &range))
}

/// The variable of a compute construct's item, by the item's position in the call. `region` is the host
/// function of the construct.
///
/// This is for when [`name`] has none, as for a scalar that GCC maps through a temporary. It works for
/// whole variables and implicitly mapped pointers, but not for sections, and gives no subscripts.
pub fn name_of_item(region: usize, index: usize) -> Option<Name> {
    let scope =
        Process::now().object_at(region as u64)?.site(region as u64).scope().filter(|it| it.is_outlined)?;
    // The function's one parameter is the table of addresses, which it sees as a structure.
    let table = scope.functions.last()?.locals.iter().find(|it| it.is_parameter)?;
    let Type::Reference(table) = table.type_.get() else { return None };
    let Type::Record { members, .. } = table.get() else { return None };
    let name = members.iter().find(|it| it.offset / 8 == index as u64)?.name?;
    (!name.contains('.')).then(|| Name { text: name.into(), layout: None })
}

/// The arrays that a directive maps sections of, in the clauses that copy in just these directions. They come from
/// its text alone, for when the optimiser has left [`name`] nothing to go by.
pub fn sections_in_clauses(frame: Frame, to_device: bool, from_device: bool) -> Vec<Name> {
    let process = Process::now();
    let statement =
        Call::new(&process, frame.into()).and_then(|call| Candidates::at(call.site)?.statement.as_ref());
    let texts = statement.map(|it| it.sections(to_device, from_device)).unwrap_or_default();
    texts.into_iter().map(|text| Name { text, layout: None }).collect()
}

/// Whether the text of the directive or statement has this variable.
pub fn is_mentioned(frame: Frame, name: &Name) -> bool {
    let process = Process::now();
    let statement =
        Call::new(&process, frame.into()).and_then(|call| Candidates::at(call.site)?.statement.as_ref());
    statement.is_some_and(|it| it.mentions(name.as_str()))
}

/// The static variable that holds a host address, such as one in `declare target`.
pub fn variable_at(address: usize) -> Option<Name> {
    static_variable(&Process::now(), &(address as u64..address as u64))
}

#[derive(Clone, Copy)]
enum Variable {
    Local(&'static Local),
    /// One that has no value yet. Its memory may well hold the address that some other variable has.
    Unset(&'static Local),
    Static(&'static Static),
}

impl Variable {
    fn name(self) -> Option<&'static str> {
        match self {
            Self::Local(local) | Self::Unset(local) => local.name,
            Self::Static(it) => Some(it.name),
        }
    }

    fn type_(self) -> &'static Type {
        match self {
            Self::Local(local) | Self::Unset(local) => local.type_.get(),
            Self::Static(it) => it.type_.get(),
        }
    }

    fn search(self, search: &Search, is_mentioned: bool) -> Option<Name> {
        let (name, type_, context) = (self.name()?, self.type_(), search.context);
        let local = match self {
            Self::Local(local) | Self::Unset(local) => local,
            Self::Static(it) => {
                return search.variable(name, &Location::Memory(it.address), type_, it.is_fortran);
            }
        };
        let call = context.call?;
        let is_fortran = call.site.scope()?.unit.is_fortran();
        let is_at_home = local.is_fixed || is_mentioned || is_fortran && local.is_parameter;
        let at = match type_ {
            Type::Scalar { .. } if !is_at_home => return None,
            Type::Pointer(_) | Type::Reference(_) if !is_at_home => {
                Location::Value(local.locate(context)?.read(context.process, 8)? as u64)
            }
            _ => local.locate(context)?,
        };
        if let Self::Unset(_) = self {
            let (address, size) = at.address().and_then(|it| Some((it, type_.measure(it, context)?.0)))?;
            (search.range.start.checked_sub(address)? < size).then_some(())?;
        }
        // A variable that the optimiser finds unused can share its slot with the table of the mapped addresses.
        let is_table = || local.is_fixed && at.address().is_some_and(|it| call.is_table(it));
        search.variable(name, &at, type_, is_fortran).filter(|_| !is_table())
    }
}

/// The variables that a call may be about, with the likeliest first.
pub struct Candidates {
    statement: Option<Statement>,
    /// The locals, the procedure's common blocks, and the static variables that the source mentions nearby.
    near: Vec<Variable>,
    /// How many of those the statement mentions, and how many the statement or its region does.
    in_statement: usize,
    in_region: usize,
    /// The other static variables that can lead elsewhere.
    far: Vec<Variable>,
}

impl Candidates {
    fn at(site: &'static Site) -> Option<&'static Self> {
        let scope = site.scope().filter(|it| it.own_function().is_some())?;
        Some(site.candidates.get_or_init(|| Self::new(scope)))
    }

    fn new(scope: &'static Scope) -> Self {
        let (unit, is_fortran) = (scope.unit, scope.unit.is_fortran());
        let text = scope.line.as_ref().and_then(|it| Some((Text::read(&it.path, is_fortran)?, it.number)));
        let statement = text.as_ref().and_then(|(text, line)| Statement::new(text, *line));
        // A C file declares the variables that it uses, but a Fortran file only names their modules.
        let statics: Vec<_> = match unit.object.debug_info().filter(|_| is_fortran) {
            Some(all) => {
                all.statics().iter().copied().filter(|it| it.is_fortran).map(Variable::Static).collect()
            }
            None => unit.index().statics.iter().map(Variable::Static).collect(),
        };
        let distance = |it: &Variable| statement.as_ref()?.distance_to(it.name()?);
        let is_in_statement = |it: &Variable| {
            it.name()
                .zip(statement.as_ref())
                .is_some_and(|(name, text)| name == "this" || text.mentions(name))
        };
        let (statics, mut far): (Vec<_>, Vec<_>) = statics.into_iter().partition(|it| distance(it).is_some());
        far.retain(|it| can_point(it.type_()));

        let locals = scope.functions.iter().take(1).flat_map(|it| &it.locals).filter_map(|local| {
            let (name, declared) = (local.name?, local.line.filter(|_| !is_fortran && !local.is_parameter));
            let is_unset =
                text.as_ref().zip(declared).is_some_and(|((text, line), at)| text.is_unset(name, at, *line));
            Some(if is_unset { Variable::Unset(local) } else { Variable::Local(local) })
        });
        let procedure = scope.own_function().map(|it| it.name.as_str());
        let blocks = unit.index().common_blocks.iter().filter(|it| it.procedure == procedure);
        let members = blocks.flat_map(|it| &it.members).map(Variable::Static);
        let mut near: Vec<_> = locals.chain(members).chain(statics).collect();
        // Where the source does not decide, an object's own name is better than a pointer's.
        near.sort_by_cached_key(|it| {
            (!is_in_statement(it), distance(it).unwrap_or(usize::MAX), it.type_().is_pointer())
        });
        let in_statement = near.partition_point(is_in_statement);
        let in_region = near.partition_point(|it| is_in_statement(it) || distance(it).is_some());
        Self { statement, near, in_statement, in_region, far }
    }

    fn directly(&self, call: &Call, range: &Range<u64>) -> Option<Name> {
        let spelt = Search::new(call.into(), range.clone(), self.statement.as_ref(), SPELT_MEMBERS);
        let found = self.near[..self.in_statement].iter().find_map(|it| it.search(&spelt, true));
        found.or_else(|| self.among_near(&Search::new(call.into(), range.clone(), None, 0)))
    }

    fn through_members(&self, call: &Call, range: &Range<u64>) -> Option<Name> {
        [1, GUESSED_MEMBERS].into_iter().find_map(|members| {
            let search = Search::new(call.into(), range.clone(), None, members);
            self.among_near(&search).or_else(|| self.far.iter().find_map(|it| it.search(&search, false)))
        })
    }

    fn among_near(&self, search: &Search) -> Option<Name> {
        self.near.iter().enumerate().find_map(|(rank, it)| it.search(search, rank < self.in_region))
    }
}

fn can_point(type_: &Type) -> bool {
    match type_ {
        Type::Scalar { .. } => false,
        Type::Array(array) => array.data.is_some() || !matches!(array.element.get(), Type::Scalar { .. }),
        _ => true,
    }
}

fn in_callers(innermost: Call, range: &Range<u64>) -> Option<Name> {
    // A caller's pointers may not have been set yet, so the object that holds the memory is a safer answer.
    if let Some((call, owners)) = owners_on_stack(innermost, range.start) {
        let [owner] = &owners[..] else { return None };
        let search = Search::new((&call).into(), range.clone(), None, SPELT_MEMBERS);
        return Some(qualify(
            Variable::Local(owner.local).search(&search, false)?,
            owner.function,
            innermost.site,
        ));
    }
    innermost.stack().find_map(|call| {
        let functions = call.site.scope()?.functions.iter();
        let is_searched = |it: &Function| call.cfa == innermost.cfa && is_own(it, innermost.site);
        functions.filter(|it| !is_searched(it)).find_map(|function| {
            let found = [0, GUESSED_MEMBERS].into_iter().find_map(|members| {
                let search = Search::new((&call).into(), range.clone(), None, members);
                function.locals.iter().find_map(|it| Variable::Local(it).search(&search, false))
            });
            Some(qualify(found?, function, innermost.site))
        })
    })
}

/// A region counts as part of the function that it was outlined from.
fn is_own(function: &Function, site: &Site) -> bool {
    let own = site.scope().and_then(|scope| Some((scope.own_function()?, scope.is_outlined)));
    own.is_some_and(|(own, is_outlined)| {
        std::ptr::eq(own, function) || is_outlined && own.name == function.name
    })
}

/// Puts the function before a name that means something else, or nothing, at `site`.
pub fn qualify(name: Name, function: &Function, site: &Site) -> Name {
    if is_own(function, site) { name } else { name.after("::").after(&function.name) }
}

fn static_variable(process: &Process, range: &Range<u64>) -> Option<Name> {
    let object = process.object_at(range.start)?;
    let symbol = object.symbols().at(range.start).filter(|it| it.is_data)?;
    let search = Search::new(process.into(), range.clone(), None, SPELT_MEMBERS);
    let inside = statics_in(object, symbol).iter().filter(|it| it.address <= range.start);
    let mut names = inside.filter_map(|it| Variable::Static(it).search(&search, false));
    // Of variables that are equivalenced, any could be meant.
    names.next().filter(|_| names.next().is_none()).or_else(|| symbol_name(object, symbol))
}

/// There are several with `equivalence`.
pub fn statics_in(object: &'static Object, symbol: &Symbol) -> &'static [&'static Static] {
    let all = object.debug_info().map_or(&[][..], |it| it.statics());
    let [first, end] =
        [symbol.extent.start, symbol.extent.end].map(|at| all.partition_point(|it| it.address < at));
    &all[first..end]
}

pub fn symbol_name(object: &'static Object, symbol: &Symbol) -> Option<Name> {
    let block = object.debug_info().and_then(|it| it.common_block(symbol.name));
    let text = block.map(|name| format!("/{name}/")).or_else(|| symbols::variable_name(symbol.name))?;
    Some(Name { text, layout: None })
}
