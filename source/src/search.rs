//! Looks for a range of memory in a variable, and in what that points to.

use std::cell::Cell;
use std::ops::Range;

use crate::Name;
use crate::dwarf::expression::{Context, Location};
use crate::dwarf::types::{Array, Member, Type};
use crate::name::Layout;
use crate::statement::Statement;

/// How many objects a search may look at, so that a large structure cannot hold it up.
const MOST_VISITS: u32 = 4096;
/// Bounds the use of the stack, since a damaged type can contain itself.
const DEEPEST: u32 = 24;
/// How many elements of an array are searched for pointers.
const MOST_ELEMENTS: u64 = 64;

pub struct Search<'a> {
    pub context: Context<'a>,
    pub range: Range<u64>,
    /// If given, only the members that it mentions are entered, and its subscripts are tried.
    guide: Option<&'a Statement>,
    most_members: u32,
    visits: Cell<u32>,
}

/// The way from a variable to one of its parts.
#[derive(Clone, Copy)]
struct Path<'a> {
    last_name: &'a str,
    /// How many follow that name.
    subscripts: usize,
    members: u32,
    depth: u32,
    is_fortran: bool,
}

impl<'a> Search<'a> {
    pub fn new(
        context: Context<'a>,
        range: Range<u64>,
        guide: Option<&'a Statement>,
        most_members: u32,
    ) -> Self {
        Self { context, range, guide, most_members, visits: Cell::new(0) }
    }

    pub fn variable(&self, name: &str, at: &Location, type_: &Type, is_fortran: bool) -> Option<Name> {
        Some(
            self.object(
                at,
                type_,
                Path { last_name: name, subscripts: 0, members: 0, depth: 0, is_fortran },
            )?
            .after(name),
        )
    }

    fn len(&self) -> u64 {
        self.range.end.saturating_sub(self.range.start)
    }

    /// The result lacks the part of the name that leads to this object.
    fn object(&self, at: &Location, type_: &Type, path: Path) -> Option<Name> {
        if self.visits.replace(self.visits.get() + 1) >= MOST_VISITS || path.depth >= DEEPEST {
            return None;
        }
        let (path, starts_here) =
            (Path { depth: path.depth + 1, ..path }, at.address() == Some(self.range.start));
        let target = || at.read(self.context.process, 8).map(|it| it as u64).filter(|&it| it != 0);
        match type_ {
            Type::Record { size, members } => self.record(at, *size, members, path),
            Type::Array(array) if starts_here && array.data.is_some() => {
                (self.guide.is_some() || self.len() <= array.descriptor_size()).then(Name::default)
            }
            Type::Array(array) => self.array(at.address()?, array, path),
            _ if starts_here && type_.size().is_none_or(|size| self.len() <= size) => Some(Name::default()),
            Type::Scalar { .. } => None,
            Type::Reference(to) => self.object(&Location::Memory(target()?), to.get(), path),
            Type::Pointer(to) => {
                let (layout, element) = to.get().repeated(target()?, self.context);
                let mut name = self.elements(layout, element, path)?;
                if let Some(member) = name.text.strip_prefix("[0].") {
                    name.text = format!("->{member}");
                }
                Some(name)
            }
        }
    }

    fn record(&self, at: &Location, size: Option<u64>, members: &[Member], path: Path) -> Option<Name> {
        let starts_here = at.address() == Some(self.range.start);
        let is_whole = starts_here && (self.len() == 0 || size.is_none_or(|size| self.len() >= size));
        let may_enter = |name| {
            !is_whole && path.members < self.most_members && self.guide.is_none_or(|it| it.mentions(name))
        };
        let search = |member: &Member| {
            let enter = |path| self.object(&at.member(member.offset)?, member.type_.get(), path);
            match member.name {
                None => enter(path).filter(|found| !is_whole || found.text.is_empty()),
                Some(name) if may_enter(name) => {
                    let found =
                        enter(Path { last_name: name, subscripts: 0, members: path.members + 1, ..path })?;
                    Some(found.after(name).after(if path.is_fortran { "%" } else { "." }))
                }
                Some(_) => None,
            }
        };
        let is_leading_part = starts_here && self.most_members > 0;
        members.iter().find_map(search).or_else(|| (is_whole || is_leading_part).then(Name::default))
    }

    fn array(&self, address: u64, array: &Array, path: Path) -> Option<Name> {
        let context = Context { object: Some(address), ..self.context };
        let base = array.data.map_or(Some(address), |data| data.value(context)).filter(|&base| base != 0)?;
        // Reading the bounds is most of the work.
        if base > self.range.start && matches!(array.element.get(), Type::Scalar { .. }) {
            return None;
        }
        let (layout, element) = array.layout(base, context);
        // The optimiser leaves a descriptor uninitialised until it is used, so one that is only a guess must fit.
        let is_guess = array.data.is_some() && self.guide.is_none();
        let size = if is_guess { layout.size()? } else { u64::MAX };
        let found = self.elements(layout, element, path)?;
        (!found.text.is_empty() || self.len() <= size).then_some(found)
    }

    fn elements(&self, layout: Layout, element: &Type, path: Path) -> Option<Name> {
        let (start, size) = (self.range.start, layout.size());
        let variable = |name: &str| {
            let locals = &self.context.call?.site.scope()?.functions.first()?.locals;
            locals.iter().find(|it| it.name == Some(name))?.integer(self.context)
        };
        // Where the length is not known, only the first row and those that the statement names are certain.
        let named =
            self.guide.into_iter().flat_map(|it| it.subscripts(path.last_name, path.subscripts, &variable));
        let rows = [layout.base].into_iter().chain(named.filter_map(|index| layout.row(index)));
        let rows: Vec<_> = if size.is_some() && matches!(element, Type::Scalar { .. }) {
            Vec::new()
        } else {
            rows.collect()
        };
        let is_within = |from, size| start.checked_sub(from).is_some_and(|offset| offset < size);
        let is_inside = match size {
            Some(size) => is_within(layout.base, size),
            None => rows.iter().any(|&row| is_within(row, layout.outer_stride().unwrap_or(1))),
        };
        let search = |address| {
            let path = Path { subscripts: path.subscripts + layout.rank(), ..path };
            let found = self.object(&Location::Memory(address), element, path)?;
            Some(found.after(&layout.subscripts(address)?))
        };

        let element_size = layout.element_size.unwrap_or(1);
        if is_inside {
            let misalignment = start.wrapping_sub(layout.base) % element_size;
            let is_part = misalignment != 0 || (1..element_size).contains(&self.len());
            if is_part && matches!(element, Type::Record { .. }) {
                return search(start.checked_sub(misalignment)?);
            }
            return Some(Name { text: String::new(), layout: Some(layout) });
        }
        if matches!(element, Type::Scalar { .. }) || self.most_members == 0 {
            return None;
        }
        let is_dense = layout.outer_stride().is_some_and(|stride| !path.is_fortran || stride == element_size);
        let count = size.filter(|_| is_dense).map_or(0, |size| size / element_size).min(MOST_ELEMENTS);
        let others = (1..count).map(|index| layout.base.wrapping_add(index * element_size));
        rows.into_iter().filter(|_| size != Some(0)).chain(others).find_map(search)
    }
}
