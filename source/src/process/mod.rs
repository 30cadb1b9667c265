//! The process as the machine sees it: loaded files, symbols, memory and stack frames.

pub mod elf;
pub mod frame;
pub mod loader;
mod memory;
pub mod symbols;
pub mod unwind;

use self::loader::{Object, Objects};
use self::memory::Memory;

/// What is loaded and readable, for the length of one question.
#[derive(Default)]
pub struct Process {
    objects: Objects,
    pub memory: Memory,
}

impl Process {
    pub fn now() -> Self {
        Self { objects: loader::objects(), memory: Memory::default() }
    }

    pub fn object_at(&self, address: u64) -> Option<&'static Object> {
        self.objects.iter().copied().find(|object| object.extent.contains(&address))
    }

    pub fn is_program(&self, object: &Object) -> bool {
        self.objects.first().is_some_and(|&program| std::ptr::eq(program, object))
    }
}
