//! Binds the names in several units to one definition each, and lays out shared memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, LazyLock};

use super::syntax::Space;
use super::unit::{Definition, Function, Linkage, Symbol, Unit, Variable};

/// The functions that the driver supplies.
static RUNTIME: LazyLock<Arc<Unit>> = LazyLock::new(|| {
    Unit::scan("the driver", include_str!("runtime.ptx"), |_| true).expect("the runtime is valid").into()
});

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct LinkError(Vec<String>);

/// What a name means. Functions and variables are numbered across the whole program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Function(usize),
    Variable(usize),
    DynamicShared,
    /// A weak declaration that nothing defines.
    Null,
}

/// Linked units. A program belongs to no device.
#[derive(Default)]
pub struct Program {
    units: Vec<Arc<Unit>>,
    /// The unit of each function, and its index there.
    functions: Vec<(usize, usize)>,
    variables: Vec<(usize, usize)>,
    /// The numbers of each unit's first function and first variable.
    firsts: Vec<(usize, usize)>,
    exports: HashMap<String, Export>,
    shared_offsets: HashMap<usize, u64>,
    /// The shared memory of variables outside kernels, which every kernel is given.
    common_shared: u64,
    /// The total for each kernel that declares more.
    kernel_shared: HashMap<usize, u64>,
}

#[derive(Clone, Copy)]
struct Export {
    target: Target,
    linkage: Linkage,
    unit: usize,
}

impl Program {
    pub fn link(units: &[Arc<Unit>]) -> Result<Self, LinkError> {
        let (mut program, mut problems) = (Self::default(), Vec::new());
        for unit in units.iter().chain([&*RUNTIME]) {
            program.add(unit, &mut problems);
        }
        for (index, unit) in program.units.iter().enumerate() {
            for (name, symbol) in unit.symbols.iter().filter(|(_, symbol)| symbol.is_used) {
                let problem = match (program.resolve(index, name), symbol.is_function) {
                    (None, _) => "Undefined reference to",
                    (Some(Target::Function(_)), false) | (Some(Target::Variable(_)), true) => {
                        "Function and variable confused for"
                    }
                    _ => continue,
                };
                problems.push(format!("{problem} '{name}' in '{}'", unit.name));
            }
        }
        program.lay_out_shared_memory();
        if problems.is_empty() { Ok(program) } else { Err(LinkError(problems)) }
    }

    fn add(&mut self, unit: &Arc<Unit>, problems: &mut Vec<String>) {
        let index = self.units.len();
        self.units.push(unit.clone());
        self.firsts.push((self.functions.len(), self.variables.len()));
        self.functions.extend((0..unit.functions.len()).map(|function| (index, function)));
        self.variables.extend((0..unit.variables.len()).map(|variable| (index, variable)));
        for (name, symbol) in &unit.symbols {
            let linkage = symbol.linkage;
            let is_exported = !matches!(linkage, Linkage::Internal | Linkage::Extern);
            let Some(target) = self.own_target(index, symbol).filter(|_| is_exported) else { continue };
            let new = Export { target, linkage, unit: index };
            let old = match self.exports.entry(name.clone()) {
                Entry::Occupied(entry) => *entry.get(),
                Entry::Vacant(entry) => {
                    entry.insert(new);
                    continue;
                }
            };
            if (old.linkage, linkage) == (Linkage::Visible, Linkage::Visible) {
                let (here, there) = (&unit.name, &self.units[old.unit].name);
                problems
                    .push(format!("Multiple definition of '{name}' in '{here}', first defined in '{there}'"));
            } else if self.strength(new) > self.strength(old) {
                self.exports.insert(name.clone(), new);
            }
        }
    }

    /// A visible definition beats common ones, of which the largest wins, and those beat weak ones.
    fn strength(&self, export: Export) -> (u8, u64) {
        match (export.linkage, export.target) {
            (Linkage::Visible, _) => (2, 0),
            (Linkage::Common, Target::Variable(variable)) => (1, self.variable(variable).1.size),
            _ => (0, 0),
        }
    }

    fn own_target(&self, unit: usize, symbol: &Symbol) -> Option<Target> {
        let (first_function, first_variable) = self.firsts[unit];
        Some(match symbol.definition? {
            Definition::Function(index) => Target::Function(first_function + index),
            Definition::Variable(index) => Target::Variable(first_variable + index),
            Definition::DynamicShared => Target::DynamicShared,
        })
    }

    /// What `name` means inside `unit`.
    pub fn resolve(&self, unit: usize, name: &str) -> Option<Target> {
        let symbol = self.units[unit].symbols.get(name)?;
        let exported = self.exports.get(name).filter(|_| symbol.linkage != Linkage::Internal);
        (exported.map(|export| export.target))
            .or_else(|| self.own_target(unit, symbol))
            .or((symbol.linkage == Linkage::Weak).then_some(Target::Null))
    }

    /// What `name` means to the host, which sees internal symbols too.
    pub fn find(&self, name: &str) -> Option<Target> {
        let exported = self.exports.get(name).map(|export| export.target);
        exported.or_else(|| (0..self.units.len()).find_map(|unit| self.resolve(unit, name)))
    }

    fn lay_out_shared_memory(&mut self) {
        let mut shared = Vec::from_iter((0..self.variables.len()).filter_map(|index| {
            let (unit, variable) = self.variable(index);
            let kernel = variable.kernel.map(|kernel| self.firsts[unit].0 + kernel);
            (variable.space == Space::Shared).then_some((kernel, index, variable.size, variable.align))
        }));
        // Those outside kernels sort first.
        shared.sort();
        for (kernel, index, size, align) in shared {
            let end = match kernel {
                None => &mut self.common_shared,
                Some(kernel) => self.kernel_shared.entry(kernel).or_insert(self.common_shared),
            };
            let offset = end.next_multiple_of(align);
            *end = offset + size;
            self.shared_offsets.insert(index, offset);
        }
    }

    pub fn shared_offset(&self, variable: usize) -> u64 {
        self.shared_offsets[&variable]
    }

    /// The bytes of static shared memory in a block of `kernel`, which dynamic memory follows.
    pub fn static_shared(&self, kernel: usize) -> u64 {
        self.kernel_shared.get(&kernel).unwrap_or(&self.common_shared).next_multiple_of(16)
    }

    pub fn unit(&self, index: usize) -> &Unit {
        &self.units[index]
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn variable_count(&self) -> usize {
        self.variables.len()
    }

    /// A function, after the index of its unit.
    pub fn function(&self, number: usize) -> (usize, &Function) {
        let (unit, index) = self.functions[number];
        (unit, &self.units[unit].functions[index])
    }

    /// A variable, after the index of its unit.
    pub fn variable(&self, number: usize) -> (usize, &Variable) {
        let (unit, index) = self.variables[number];
        (unit, &self.units[unit].variables[index])
    }
}
