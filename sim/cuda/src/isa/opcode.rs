//! What an opcode means, before its operands are looked at.

use super::table::TABLE;
use super::{BarrierKind, Form, Service, Shuffle, Vote, window};
use crate::ptx::{Space, Type};

/// An opcode taken apart. `ptxas` takes types and modifiers in any order, and GCC relies on it.
pub struct Spelling<'a> {
    mnemonic: &'a str,
    modifiers: Vec<&'a str>,
    types: Vec<&'a str>,
}

impl<'a> Spelling<'a> {
    pub fn of(opcode: &'a str) -> Self {
        let mut words = opcode.split('.').map(str::trim);
        let mnemonic = words.next().unwrap_or_default();
        let (types, modifiers) = words.partition(|word| Type::parse(word).is_some());
        Self { mnemonic, modifiers, types }
    }

    pub fn key(&self) -> String {
        [&[self.mnemonic], &self.modifiers[..], &self.types].concat().join(".")
    }

    /// Removes the first modifier that `meaning` understands.
    fn take<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let index = self.modifiers.iter().position(|word| meaning(word).is_some())?;
        meaning(self.modifiers.remove(index))
    }

    fn take_from<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        self.take(|word| choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1))
    }

    /// Removes all of `words`, and tells whether there was one.
    fn remove(&mut self, words: &[&str]) -> bool {
        let before = self.modifiers.len();
        self.modifiers.retain(|word| !words.contains(word));
        self.modifiers.len() < before
    }

    fn only_type(&self) -> Option<Type> {
        if let [name] = self.types[..] { Type::parse(name) } else { None }
    }

    fn components(&mut self) -> usize {
        self.take_from(&[("v2", 2), ("v4", 4)]).unwrap_or(1)
    }

    fn access(&mut self) -> Option<Access> {
        self.remove(ORDERINGS);
        self.remove(CACHE_HINTS);
        Some(Access { space: self.take(Space::parse), ty: self.only_type()?, components: self.components() })
    }

    /// Looks the rest up in the table.
    fn form(&mut self) -> Option<&'static Form> {
        let form = TABLE.get(self)?;
        self.modifiers.clear();
        Some(form)
    }
}

/// Memory is at least as ordered here as any of these asks.
const ORDERINGS: &[&str] =
    &["weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc", "cta", "gl", "gpu", "sys"];
const CACHE_HINTS: &[&str] = &["ca", "cg", "cs", "lu", "cv", "nc", "wb", "wt"];

#[derive(Clone, Copy)]
pub struct Access {
    pub space: Option<Space>,
    pub ty: Type,
    pub components: usize,
}

#[derive(Clone, Copy)]
pub enum Opcode {
    Compute {
        form: &'static Form,
        flush: bool,
        saturate: bool,
    },
    Move {
        ty: Type,
        components: usize,
    },
    /// `cvta`, which adds this to an address.
    Rebase(u64),
    Load(Access),
    Store(Access),
    Atomic {
        form: &'static Form,
        space: Option<Space>,
        has_result: bool,
    },
    Fence,
    Sleep,
    Alloca,
    StackSave,
    StackRestore,
    Service(Service),
    Branch,
    Call,
    Return,
    Exit,
    Trap,
    WarpSync,
    ActiveMask,
    Vote {
        vote: Vote,
        sync: bool,
    },
    Shuffle {
        mode: Shuffle,
        sync: bool,
    },
    Barrier(BarrierKind),
}

/// Whether a user's module may contain `opcode`.
pub fn is_known(opcode: &str) -> bool {
    Opcode::parse(opcode).is_some_and(|opcode| !matches!(opcode, Opcode::Service(_)))
}

impl Opcode {
    pub fn parse(opcode: &str) -> Option<Self> {
        let mut spelling = Spelling::of(opcode);
        Self::take_from(&mut spelling).filter(|_| spelling.modifiers.is_empty())
    }

    fn take_from(spelling: &mut Spelling) -> Option<Self> {
        if matches!(spelling.mnemonic, "bra" | "call" | "ret") {
            spelling.remove(&["uni"]);
        }
        Some(match spelling.mnemonic {
            "mov" => Self::Move { ty: spelling.only_type()?, components: spelling.components() },
            "ld" | "ldu" => Self::Load(spelling.access()?),
            "st" => Self::Store(spelling.access().filter(|access| access.space != Some(Space::Const))?),
            "cvta" => {
                let start = match spelling.take(Space::parse)? {
                    Space::Shared => window::SHARED,
                    Space::Local => window::LOCAL,
                    Space::Global | Space::Const => 0,
                    Space::Register | Space::Param => return None,
                };
                Self::Rebase(if spelling.remove(&["to"]) { start.wrapping_neg() } else { start })
            }
            "atom" | "red" => {
                let has_result = std::mem::replace(&mut spelling.mnemonic, "atom") == "atom";
                spelling.remove(ORDERINGS);
                Self::Atomic { space: spelling.take(Space::parse), form: spelling.form()?, has_result }
            }
            "membar" | "fence" => spelling.remove(ORDERINGS).then_some(Self::Fence)?,
            "nanosleep" => Self::Sleep,
            "alloca" => Self::Alloca,
            "stacksave" => Self::StackSave,
            "stackrestore" => Self::StackRestore,
            "service" => {
                use Service::*;
                Self::Service(spelling.take_from(&[
                    ("vprintf", Printf),
                    ("malloc", Malloc),
                    ("free", Free),
                ])?)
            }
            "bra" => Self::Branch,
            "call" => Self::Call,
            "ret" => Self::Return,
            "exit" => Self::Exit,
            "trap" => Self::Trap,
            "activemask" => Self::ActiveMask,
            "vote" => {
                use Vote::*;
                let vote = spelling.take_from(&[
                    ("all", All),
                    ("any", Any),
                    ("uni", Uniform),
                    ("ballot", Ballot),
                ])?;
                Self::Vote { vote, sync: spelling.remove(&["sync"]) }
            }
            "shfl" => {
                use Shuffle::*;
                let mode =
                    spelling.take_from(&[("up", Up), ("down", Down), ("bfly", Butterfly), ("idx", Index)])?;
                Self::Shuffle { mode, sync: spelling.remove(&["sync"]) }
            }
            "bar" | "barrier" => Self::barrier(spelling)?,
            _ => {
                let is_single = spelling.types.contains(&"f32");
                let flush = is_single && spelling.remove(&["ftz"]);
                let saturate = spelling.types.first() == Some(&"f32") && spelling.remove(&["sat"]);
                Self::Compute { form: spelling.form()?, flush, saturate }
            }
        })
    }

    fn barrier(spelling: &mut Spelling) -> Option<Self> {
        spelling.remove(&["cta", "aligned"]);
        let opcode = match spelling.modifiers[..] {
            ["warp", "sync"] => Self::WarpSync,
            ["sync"] => Self::Barrier(BarrierKind::Sync),
            ["arrive"] => Self::Barrier(BarrierKind::Arrive),
            ["red", "and"] => Self::Barrier(BarrierKind::And),
            ["red", "or"] => Self::Barrier(BarrierKind::Or),
            ["red", "popc"] => Self::Barrier(BarrierKind::Count),
            _ => return None,
        };
        spelling.modifiers.clear();
        Some(opcode)
    }
}
