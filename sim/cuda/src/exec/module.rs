//! A program on a device: its variables have addresses, and its functions decode when first called.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gompx_sim_core::fault::Site;
use gompx_sim_core::memory::{Block, Memory, MemoryError, Reach, View};

use crate::isa::{self, Code, External, window};
use crate::ptx::{Program, Space, Target};

/// The distance between function addresses. C++ keeps a flag in the low bit of some.
const FUNCTION_BYTES: u64 = 16;

pub struct Module {
    program: Arc<Program>,
    memory: &'static Memory,
    /// A block for each variable that is not in shared memory, so that overruns are caught.
    variables: Vec<Option<Arc<Block>>>,
    code: Vec<OnceLock<Code>>,
    code_start: u64,
}

impl Module {
    pub fn load(program: Arc<Program>, memory: &'static Memory, device: usize) -> Result<Self, MemoryError> {
        static NEXT_CODE: AtomicU64 = AtomicU64::new(window::CODE);
        let code = Vec::from_iter((0..program.function_count()).map(|_| OnceLock::new()));
        let code_start = NEXT_CODE.fetch_add(code.len() as u64 * FUNCTION_BYTES, Ordering::Relaxed);
        let mut module = Self { program: program.clone(), memory, variables: Vec::new(), code, code_start };
        for (_, variable) in (0..program.variable_count()).map(|index| program.variable(index)) {
            let allocate = || memory.allocate_device(device, variable.size.max(1), variable.align);
            module.variables.push((variable.space != Space::Shared).then(allocate).transpose()?);
        }
        module.initialize_variables();
        Ok(module)
    }

    fn initialize_variables(&self) {
        let mut view = View::new(self.memory, Reach::Driver);
        for (index, block) in self.variables.iter().enumerate() {
            let (Some(block), (unit, variable)) = (block, self.program.variable(index)) else { continue };
            let mut bytes = variable.initial.clone();
            for relocation in &variable.relocations {
                let address = match self.resolve(unit, &relocation.symbol) {
                    Some(External::Address(Some(Space::Shared), offset)) => window::SHARED + offset,
                    Some(External::Address(_, address)) => address,
                    _ => 0,
                };
                let value = address.wrapping_add(relocation.addend).to_le_bytes();
                bytes[relocation.bytes.clone()].copy_from_slice(&value[..relocation.bytes.len()]);
            }
            let rest = block.start() + bytes.len() as u64;
            (view.write(block.start(), &bytes).and_then(|()| view.fill(rest, block.end() - rest, &[0])))
                .expect("the block holds the variable");
        }
    }

    fn resolve(&self, unit: usize, name: &str) -> Option<External> {
        Some(match self.program.resolve(unit, name)? {
            Target::Function(index) => {
                External::Address(None, self.code_start + index as u64 * FUNCTION_BYTES)
            }
            Target::Variable(index) => {
                let address = self
                    .variable(index)
                    .map_or_else(|| self.program.shared_offset(index), |block| block.start());
                External::Address(Some(self.program.variable(index).1.space), address)
            }
            Target::DynamicShared => External::DynamicShared,
        })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    pub fn variable(&self, index: usize) -> Option<&Arc<Block>> {
        self.variables[index].as_ref()
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Arc<Block>> {
        self.variables.iter().flatten()
    }

    #[inline]
    pub fn code(&self, index: usize) -> &Code {
        self.code[index].get_or_init(|| {
            let (unit, function) = self.program.function(index);
            isa::decode(&self.program.unit(unit).text, function.position, &|name| self.resolve(unit, name))
        })
    }

    /// The stack that `kernel` takes on its deepest path, without `alloca`. `None` if it may recurse.
    pub fn stack_depth(&self, kernel: usize) -> Option<u64> {
        let mut depths = HashMap::new();
        for function in self.program.bottom_up(kernel)? {
            let below = self.program.callees(function).map(|callee| depths[&callee]).max().unwrap_or(0);
            // Aligning its frame may take more.
            let own = self.code(function).stack_bytes() + self.code(function).frame_align - 8;
            depths.insert(function, own.saturating_add(below));
        }
        Some(depths[&kernel])
    }

    /// The function that a call to `address` reaches.
    pub(super) fn function_at(&self, address: u64) -> Option<usize> {
        let offset =
            address.checked_sub(self.code_start).filter(|offset| offset.is_multiple_of(FUNCTION_BYTES))?;
        let index = (offset / FUNCTION_BYTES) as usize;
        (index < self.code.len() && !self.program.function(index).1.is_kernel).then_some(index)
    }

    /// A number for an instruction that no other in the process has.
    pub(super) fn pc(&self, function: usize, instruction: usize) -> u64 {
        ((self.code_start - window::CODE) / FUNCTION_BYTES + function as u64) << 32 | instruction as u64
    }

    pub(super) fn site_at(&self, pc: u64) -> Site {
        self.site(((pc - self.pc(0, 0)) >> 32) as usize, pc as u32 as usize)
    }

    pub(super) fn function_name(&self, index: usize) -> &str {
        &self.program.function(index).1.name
    }

    pub(super) fn site(&self, function: usize, pc: usize) -> Site {
        let (unit, definition) = self.program.function(function);
        let positions = &self.code(function).positions;
        let body = definition.position..positions[positions.len() - 1];
        let source = self.program.unit(unit).source_line(body, positions[pc]);
        Site { function: definition.name.clone(), source }
    }

    pub(super) fn instruction_text(&self, function: usize, pc: usize) -> String {
        let text = &self.program.unit(self.program.function(function).0).text;
        let rest = &text[self.code(function).positions[pc]..];
        Vec::from_iter(rest.split(';').next().unwrap_or(rest).split_whitespace()).join(" ")
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.blocks().for_each(|block| _ = self.memory.free(block.start()));
    }
}
