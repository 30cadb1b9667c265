//! Types, reduced to what finding and indexing an object needs.

use std::iter;
use std::sync::OnceLock;

use gimli::constants::*;
use gimli::{AttributeValue, UnitOffset};

use super::Unit;
use super::die::{Die, Id, LONGEST_CHAIN};
use super::expression::{Context, Expression};
use crate::name::Layout;

/// The private members that lead to the elements of libstdc++'s containers and of a Fortran `class`.
const WRAPPERS: [&str; 8] =
    ["_M_impl", "_M_start", "_M_data", "_M_elems", "_M_t", "_M_head_impl", "_M_ptr", "_data"];

/// Read when first needed, since types refer to each other without end.
pub struct LazyType {
    die: Option<(&'static Unit, UnitOffset)>,
    read: OnceLock<Box<Type>>,
}

pub enum Type {
    /// Also `void`, and whatever is not understood.
    Scalar {
        size: Option<u64>,
    },
    Pointer(LazyType),
    /// A pointer that the source uses as if it were its target, like all of Fortran's.
    Reference(LazyType),
    Record {
        size: Option<u64>,
        members: Vec<Member>,
    },
    Array(Array),
}

pub struct Member {
    /// `None` if the source does not spell it, as for a base class.
    pub name: Option<&'static str>,
    pub offset: u64,
    pub type_: LazyType,
}

pub struct Array {
    pub element: LazyType,
    /// If there is one, the object is only a descriptor, and this finds the elements.
    pub data: Option<Expression>,
    /// The one that varies fastest comes first.
    subranges: Vec<Subrange>,
    is_fortran: bool,
}

struct Subrange {
    lower: Option<Bound>,
    upper: Option<Bound>,
    count: Option<Bound>,
    stride: Option<Bound>,
}

enum Bound {
    Constant(i64),
    Computed(Expression),
    Variable(Id),
    Unknown,
}

impl LazyType {
    pub fn of(die: &Die) -> Self {
        // gfortran flattens the array arguments of an inlined procedure, but the original keeps their shape.
        let original = die.origins().last().filter(|_| die.unit.is_fortran());
        let die = original.as_ref().unwrap_or(die);
        Self { die: die.reference(DW_AT_type).map(|it| (it.unit, it.entry.offset())), read: OnceLock::new() }
    }

    pub fn get(&self) -> &Type {
        self.read.get_or_init(|| {
            let aliases = [
                DW_TAG_typedef,
                DW_TAG_const_type,
                DW_TAG_volatile_type,
                DW_TAG_restrict_type,
                DW_TAG_atomic_type,
            ];
            let first = self.die.and_then(|(unit, offset)| Die::new(unit, offset));
            let mut chain = iter::successors(first, |it| it.reference(DW_AT_type)).take(LONGEST_CHAIN);
            Box::new(
                chain.find(|it| !aliases.contains(&it.tag())).map_or(Type::Scalar { size: None }, Type::new),
            )
        })
    }
}

impl Type {
    fn new(die: Die) -> Self {
        let size = die.number(DW_AT_byte_size);
        match die.tag() {
            gimli::DW_TAG_pointer_type if !die.unit.is_fortran() => Self::Pointer(LazyType::of(&die)),
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => Self::Reference(LazyType::of(&die)),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                Self::Record { size, members: die.children().iter().filter_map(Member::new).collect() }
            }
            gimli::DW_TAG_array_type => Self::Array(Array::new(&die)),
            _ => Self::Scalar { size },
        }
    }

    pub fn is_pointer(&self) -> bool {
        matches!(self, Self::Pointer(_) | Self::Reference(_))
    }

    /// `None` for an array, which has to be measured.
    pub fn size(&self) -> Option<u64> {
        match *self {
            Self::Scalar { size } | Self::Record { size, .. } => size,
            Self::Pointer(_) | Self::Reference(_) => Some(8),
            Self::Array(_) => None,
        }
    }

    /// The size of an object of this type, and its layout if it is an array. A descriptor has neither.
    pub fn measure(&self, address: u64, context: Context) -> Option<(u64, Option<Layout>)> {
        let Self::Array(array) = self else { return Some((self.size()?, None)) };
        let (layout, _) = array.data.is_none().then(|| array.layout(address, context))?;
        Some((layout.size()?, Some(layout)))
    }

    /// Lays out elements of this type from `base`, with an outermost dimension of unknown length.
    pub fn repeated(&self, base: u64, context: Context) -> (Layout, &Self) {
        let (mut layout, element) = match self {
            Self::Array(row) => row.layout(base, context),
            _ => (Layout::new(base, self.size(), false), self),
        };
        layout.add_dimension(Some(0), None, None);
        (layout, element)
    }
}

impl Member {
    fn new(die: &Die) -> Option<Self> {
        let is_data = [DW_TAG_member, DW_TAG_inheritance].contains(&die.tag());
        if !is_data || die.has(DW_AT_bit_size) || die.has(DW_AT_declaration) {
            return None;
        }
        let name = die.text(DW_AT_name).filter(|name| !WRAPPERS.contains(name));
        let is_private =
            name.is_some_and(|name| ["_M_", "__", "_vptr"].iter().any(|it| name.starts_with(it)));
        // A union's members have no offset, and a virtual base's is not constant.
        let offset =
            if die.has(DW_AT_data_member_location) { die.number(DW_AT_data_member_location)? } else { 0 };
        (!is_private).then(|| Self { name, offset, type_: LazyType::of(die) })
    }
}

impl Array {
    fn new(die: &Die) -> Self {
        let subrange = |die: &Die| {
            let [lower, upper, count, stride] =
                [DW_AT_lower_bound, DW_AT_upper_bound, DW_AT_count, DW_AT_byte_stride]
                    .map(|it| Bound::new(die, it));
            // An array of assumed rank has one generic subrange for all its dimensions.
            let lower = if die.tag() == DW_TAG_subrange_type { lower } else { Some(Bound::Unknown) };
            Subrange { lower, upper, count, stride }
        };
        let (mut subranges, is_fortran) =
            (Vec::from_iter(die.children().iter().map(subrange)), die.unit.is_fortran());
        if !is_fortran {
            subranges.reverse();
        }
        Self { element: LazyType::of(die), data: die.expression(DW_AT_data_location), subranges, is_fortran }
    }

    /// gfortran's has five words, and three more for each dimension.
    pub fn descriptor_size(&self) -> u64 {
        8 * (5 + 3 * self.subranges.len() as u64)
    }

    /// Also gives the type of the elements. An array of arrays counts as one with more dimensions.
    pub fn layout(&self, base: u64, context: Context) -> (Layout, &Type) {
        fn row<'a>(array: &&'a Array) -> Option<&'a Array> {
            if let Type::Array(row) = array.element.get() { Some(row) } else { None }
        }
        let nest: Vec<_> = iter::successors(Some(self), row).take(LONGEST_CHAIN).collect();
        let element = nest.last().unwrap_or(&self).element.get();
        let mut layout = Layout::new(base, element.size(), self.is_fortran);
        for subrange in nest.iter().rev().flat_map(|it| &it.subranges) {
            let value = |bound: &Option<Bound>| bound.as_ref().map(|it| it.value(context));
            let lower = value(&subrange.lower).unwrap_or(Some(self.is_fortran.into()));
            let from_bounds = || value(&subrange.upper)??.checked_sub(lower?)?.checked_add(1);
            let count = value(&subrange.count).unwrap_or_else(from_bounds).map(|it| it.max(0) as u64);
            layout.add_dimension(lower, count, value(&subrange.stride));
        }
        (layout, element)
    }
}

impl Bound {
    fn new(die: &Die, name: DwAt) -> Option<Self> {
        let constant = match die.entry.attr(name)?.raw_value() {
            _ if die.is_doubtful(name) => None,
            AttributeValue::Sdata(value) => Some(value),
            other => other.udata_value().map(|value| value as i64),
        };
        let computed = || die.expression(name).map(Self::Computed);
        let variable = || die.reference(name).map(|it| Self::Variable(it.id()));
        Some(constant.map(Self::Constant).or_else(computed).or_else(variable).unwrap_or(Self::Unknown))
    }

    fn value(&self, context: Context) -> Option<i64> {
        let scope = || context.call?.site.scope();
        match self {
            Self::Constant(value) => Some(*value),
            Self::Computed(expression) => {
                // An outlined function shares its parent's types, whose bounds are in the parent's frame.
                let call = context.call.filter(|_| scope().is_some_and(|it| !it.is_outlined));
                expression.value(Context { call, ..context }).map(|value| value as i64)
            }
            Self::Variable(id) => scope()?.local(*id)?.integer(context),
            Self::Unknown => None,
        }
    }
}
