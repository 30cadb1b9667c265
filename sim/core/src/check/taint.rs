//! Follows undefined values through registers, so that using one can be told from moving it.

/// The lanes in which a value is undefined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Taint {
    pub lanes: u64,
    /// The checker's number for the load that it came from.
    pub origin: u32,
    /// Whether it was computed from undefined data, and is not just a copy of it.
    pub is_computed: bool,
}

impl Taint {
    #[inline]
    pub fn within(self, lanes: u64) -> Option<Self> {
        (self.lanes & lanes != 0).then_some(Self { lanes: self.lanes & lanes, ..self })
    }

    /// For a value that is made of both.
    #[inline]
    pub fn either(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        match (first, second) {
            (Some(first), Some(second)) => Some(Self { lanes: first.lanes | second.lanes, ..first }),
            _ => first.or(second),
        }
    }

    pub fn computed(self) -> Self {
        Self { is_computed: true, ..self }
    }
}

/// What an instruction makes of an undefined source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Moves,
    Computes,
    /// The third source chooses one of the first two.
    Selects,
    /// The result counts as defined. Compilers fill a bit field or a byte by masking the word around it.
    Masks,
}

impl Flow {
    /// `takes_first` gives the lanes in which a selection takes its first source.
    pub fn apply(self, sources: [Option<Taint>; 3], takes_first: impl FnOnce() -> u64) -> Option<Taint> {
        let [first, second, third] = sources;
        let any = Taint::either(Taint::either(first, second), third)?;
        match self {
            Self::Moves => Some(any),
            Self::Computes => Some(any.computed()),
            Self::Masks => None,
            Self::Selects => {
                let lanes = takes_first();
                let chosen = Taint::either(
                    first.and_then(|it| it.within(lanes)),
                    second.and_then(|it| it.within(!lanes)),
                );
                Taint::either(third.map(Taint::computed), chosen)
            }
        }
    }
}

/// The registers that hold an undefined value. In a correct program there are seldom any.
#[derive(Default)]
pub struct Taints(Vec<(u32, Taint)>);

impl Taints {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn get(&self, register: u32, lanes: u64) -> Option<Taint> {
        self.0.iter().find(|(it, _)| *it == register)?.1.within(lanes)
    }

    /// A value is written to `lanes` of the register.
    #[inline]
    pub fn set(&mut self, register: u32, lanes: u64, taint: Option<Taint>) {
        let old = self.0.iter().position(|(it, _)| *it == register).map(|at| self.0.swap_remove(at).1);
        let new = Taint::either(taint.and_then(|it| it.within(lanes)), old.and_then(|it| it.within(!lanes)));
        self.0.extend(new.map(|new| (register, new)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(lanes: u64) -> Option<Taint> {
        Some(Taint { lanes, origin: 7, is_computed: false })
    }

    #[test]
    fn a_write_replaces_only_its_own_lanes() {
        let mut taints = Taints::default();
        taints.set(3, 0b0111, moved(!0));
        taints.set(3, 0b0010, None);
        assert_eq!(
            (taints.get(3, !0), taints.get(3, 0b1010), taints.get(4, !0)),
            (moved(0b0101), None, None)
        );
        taints.set(3, !0, None);
        assert!(taints.is_empty());
    }

    #[test]
    fn a_selection_is_undefined_only_where_it_takes_or_is_decided_by_such_a_value() {
        assert_eq!(Flow::Selects.apply([moved(0b11), None, None], || 0b01), moved(0b01));
        assert_eq!(Flow::Selects.apply([None, moved(0b01), None], || 0b01), None);
        assert_eq!(Flow::Selects.apply([None, None, moved(0b10)], || 0), moved(0b10).map(Taint::computed));
    }
}
