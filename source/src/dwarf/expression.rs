//! Evaluates DWARF expressions against the live process.

use gimli::{Evaluation, EvaluationResult, EvaluationStorage, Operation, Piece, Register, Value};

use super::Bytes;
use crate::call::Call;
use crate::process::Process;

/// Bounds the expressions that need others: a frame base, or an argument of a caller's caller.
const DEEPEST: u32 = 6;
const MOST_STEPS: u32 = 256;

/// Where an object is.
#[derive(Clone)]
pub enum Location {
    Memory(u64),
    /// It is in a register, or only its value is known.
    Value(u64),
    /// A structure that the optimiser has taken apart: the offset and value of each word that is known.
    Words(Vec<(u64, u64)>),
}

impl Location {
    pub fn address(&self) -> Option<u64> {
        if let Self::Memory(address) = *self { Some(address) } else { None }
    }

    pub fn member(&self, offset: u64) -> Option<Self> {
        match self {
            Self::Memory(address) => address.checked_add(offset).map(Self::Memory),
            Self::Value(_) => (offset == 0).then(|| self.clone()),
            Self::Words(words) => Some(Self::Words(
                words.iter().filter_map(|it| Some((it.0.checked_sub(offset)?, it.1))).collect(),
            )),
        }
    }

    /// As a signed integer of `size` bytes.
    pub fn read(&self, process: &Process, size: u64) -> Option<i64> {
        let unused_bits = (1..=8).contains(&size).then(|| 64 - 8 * size)?;
        let bits = match self {
            Self::Memory(address) => process.memory.read(*address, size)?,
            Self::Value(value) => *value,
            Self::Words(words) => words.iter().find(|it| it.0 == 0)?.1,
        };
        Some((bits << unused_bits) as i64 >> unused_bits)
    }
}

/// What an expression may refer to.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub process: &'a Process,
    pub call: Option<&'a Call<'a>>,
    /// The Fortran descriptor that is being read.
    pub object: Option<u64>,
    pub depth: u32,
}

impl<'a> From<&'a Process> for Context<'a> {
    fn from(process: &'a Process) -> Self {
        Self { process, call: None, object: None, depth: 0 }
    }
}

impl<'a> From<&'a Call<'a>> for Context<'a> {
    fn from(call: &'a Call<'a>) -> Self {
        Self { call: Some(call), ..call.process.into() }
    }
}

/// Spares each evaluation its allocations.
struct OnStack;

impl EvaluationStorage<Bytes> for OnStack {
    type Stack = [Value; 16];
    type ExpressionStack = [(Bytes, Bytes); 0];
    type Result = [Piece<Bytes>; 12];
}

#[derive(Clone, Copy)]
pub struct Expression {
    pub code: gimli::Expression<Bytes>,
    pub encoding: gimli::Encoding,
}

impl Expression {
    pub fn only_operation(self) -> Option<Operation<Bytes>> {
        let mut rest = self.code.0;
        Operation::parse(&mut rest, self.encoding).ok().filter(|_| rest.is_empty())
    }

    pub fn register(self) -> Option<Register> {
        if let Operation::Register { register } = self.only_operation()? { Some(register) } else { None }
    }

    pub fn value(self, context: Context) -> Option<u64> {
        match self.locate(context)? {
            Location::Memory(value) | Location::Value(value) => Some(value),
            Location::Words(_) => None,
        }
    }

    pub fn locate(self, context: Context) -> Option<Location> {
        let evaluation = self.run(context)?;
        let locate = |piece: &Piece<Bytes>| match piece.location {
            gimli::Location::Address { address } => Some(Location::Memory(address)),
            gimli::Location::Register { register } => {
                context.call?.registers.get(register).map(Location::Value)
            }
            gimli::Location::Value { value } => value.to_u64(u64::MAX).ok().map(Location::Value),
            _ => None,
        };
        if let [whole @ Piece { size_in_bits: None, .. }] = evaluation.as_result() {
            return locate(whole);
        }
        let (mut bits, mut words) = (0_u64, Vec::new());
        for piece in evaluation.as_result() {
            let word = locate(piece).filter(|_| piece.size_in_bits == Some(64));
            words.extend(word.and_then(|it| Some((bits / 8, it.read(context.process, 8)? as u64))));
            bits = bits.checked_add(piece.size_in_bits?)?;
        }
        Some(Location::Words(words))
    }

    fn run(self, context: Context) -> Option<Evaluation<Bytes, OnStack>> {
        let Context { process, call, object, depth } = context;
        let depth = (depth < DEEPEST).then_some(depth + 1)?;
        let mut evaluation = Evaluation::new_in(self.code.0, self.encoding);
        evaluation.set_max_iterations(MOST_STEPS);
        if let Some(address) = object {
            evaluation.set_object_address(address);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return Some(evaluation),
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    evaluation.resume_with_memory(Value::Generic(process.memory.read(address, size.into())?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(call?.registers.get(register)?))
                }
                EvaluationResult::RequiresFrameBase => {
                    let base = call?.site.scope()?.frame_base?;
                    evaluation.resume_with_frame_base(match base.only_operation() {
                        Some(Operation::CallFrameCFA) => call?.cfa?,
                        _ => base.value(Context { depth, ..context })?,
                    })
                }
                EvaluationResult::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(call?.cfa?),
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address.wrapping_add(call?.site.object.bias))
                }
                EvaluationResult::RequiresEntryValue(code) => {
                    let value = call?.entry_value(Self { code, ..self }.register()?, depth)?;
                    evaluation.resume_with_entry_value(Value::Generic(value))
                }
                _ => return None,
            };
        }
    }
}
