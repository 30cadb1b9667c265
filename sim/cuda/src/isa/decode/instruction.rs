//! Matches each kind of opcode with its operands.

use super::{Decoder, padded};
use crate::isa::opcode::{Access, Opcode};
use crate::isa::scope::{Binding, Decoded, Fit};
use crate::isa::{
    Atomic, Barrier, BarrierKind, Call, Collective, Control, Exchange, Form, Guard, Op, Place, Reg, Vote,
};
use crate::ptx::{self, Literal, Operand, Space, Type};

const U32: Type = Type::Unsigned(4);
const U64: Type = Type::Unsigned(8);
const F32: Type = Type::Float(4);
const WRONG_OPERANDS: &str = "the operands do not suit the instruction";

impl<'a> Decoder<'a> {
    pub(super) fn instruction(&mut self, instruction: &ptx::Instruction<'a>) -> Decoded<()> {
        self.guard = match &instruction.guard {
            None => None,
            Some(Operand::Not(inner)) => Some(Guard { predicate: self.destination(inner)?, negated: true }),
            Some(operand) => Some(Guard { predicate: self.destination(operand)?, negated: false }),
        };
        self.guard
            .map_or(Ok(()), |guard| self.scopes.check_type(guard.predicate, Type::Predicate, Fit::Exact))?;
        let opcode = self.opcodes.get(instruction.opcode).copied().unwrap_or_else(|| {
            let opcode = Opcode::parse(instruction.opcode).expect("the scan checked the opcode");
            *self.opcodes.entry(instruction.opcode.into()).or_insert(opcode)
        });
        match (opcode, &instruction.operands[..]) {
            (Opcode::Compute { form, flush, saturate }, [to, from @ ..]) => {
                let fit = if instruction.opcode.starts_with("cvt") { Fit::OrWider } else { Fit::Exact };
                self.compute((form, fit), to, from, flush, saturate)?;
                self.watch_stack(to)?;
            }
            (Opcode::Move { ty, components }, [to, from]) => {
                self.moves(ty, components, to, from)?;
                self.watch_stack(to)?;
            }
            (Opcode::Rebase(by), [to, from]) => {
                let (to, address) = (self.destination(to)?, self.address(from)?);
                self.emit_sum(to, address.base, address.offset.wrapping_add(by));
            }
            (Opcode::Load(access), [to, address]) => self.load(access, to, address)?,
            (Opcode::Store(access), [address, from]) => {
                // From sm_70 on, GCC's atomic store differs from its others only in having no type.
                let is_atomic = [".b32", ".b64", ".volatile", ".relaxed", ".release"]
                    .iter()
                    .any(|it| instruction.opcode.contains(it));
                self.store(access, address, from, is_atomic)?
            }
            (Opcode::Branch, [label]) => self.branch(label.as_name().ok_or(WRONG_OPERANDS)?),
            (_, operands) => {
                let op = self.single(opcode, operands)?;
                self.emit(op);
            }
        }
        Ok(())
    }

    fn watch_stack(&mut self, written: &Operand) -> Decoded<()> {
        if written.as_name() == Some("%stack") {
            let pointer = self.destination(written)?;
            self.emit(Op::CheckStack { pointer });
        }
        Ok(())
    }

    /// The instructions that need no expansion.
    fn single(&mut self, opcode: Opcode, operands: &[Operand]) -> Decoded<Op> {
        Ok(match (opcode, operands) {
            (Opcode::Atomic { form, space, has_result: true }, [to, address, rest @ ..]) => {
                let to = self.destination(to)?;
                self.atomic(form, space, to, address, rest)?
            }
            (Opcode::Atomic { form, space, has_result: false }, [address, rest @ ..]) => {
                self.atomic(form, space, Reg::SINK, address, rest)?
            }
            (Opcode::Alloca, [to, size, align @ ..]) => {
                let align = match *align {
                    [] => 8,
                    [Operand::Literal(Literal::Integer(align))] if align.is_power_of_two() => align,
                    _ => return Err(WRONG_OPERANDS.into()),
                };
                Op::Alloca { to: self.destination(to)?, size: self.source(size, U64)?, align }
            }
            (Opcode::StackSave, [to]) => Op::Move { to: self.destination(to)?, from: Reg::STACK },
            (Opcode::StackRestore, [from]) => Op::Move { to: Reg::STACK, from: self.source(from, U64)? },
            (Opcode::Service(service), [to, from @ ..]) => Op::Service {
                service,
                to: self.destination(to)?,
                from: padded(&self.sources(from, &[U64; 2])?),
            },
            (Opcode::Fence, []) => Op::Fence,
            (Opcode::Sleep, [_]) => Op::Sleep,
            (Opcode::Trap, []) => Op::Trap,
            (Opcode::Return, []) => Op::Control(Control::Return),
            (Opcode::Exit, []) => Op::Control(Control::Exit),
            (Opcode::Call, _) => Op::Control(Control::Call(self.call(operands)?.into())),
            (Opcode::Barrier(kind), _) => Op::Control(Control::Barrier(self.barrier(kind, operands)?.into())),
            _ => Op::Control(Control::Collective(self.collective(opcode, operands)?.into())),
        })
    }

    fn compute(
        &mut self,
        (form, fit): (&'static Form, Fit),
        to: &Operand,
        from: &[Operand],
        flush: bool,
        saturate: bool,
    ) -> Decoded<()> {
        let (to, mut from) = (self.destination(to)?, self.sources(from, &form.inputs)?);
        self.scopes.check_type(to, form.output, fit)?;
        from.iter().zip(&form.inputs).try_for_each(|(&from, &ty)| self.scopes.check_type(from, ty, fit))?;
        for (input, _) in from.iter_mut().zip(&form.inputs).filter(|&(_, &ty)| flush && ty == F32) {
            let flushed = self.scopes.temporary();
            *input = self.emit_row("#flush", flushed, &[*input]);
        }
        self.emit(Op::Compute { form, to, from: padded(&from) });
        if flush && form.output == F32 {
            self.emit_row("#flush", to, &[to]);
        }
        if saturate {
            self.emit_row("#saturate", to, &[to]);
        }
        Ok(())
    }

    fn moves(&mut self, ty: Type, components: usize, to: &Operand, from: &Operand) -> Decoded<()> {
        let to = self.vector(to, Self::destination)?;
        if let (&[to], Some(Binding::Special(special))) = (&to[..], self.binding(from)?) {
            self.emit(Op::ReadSpecial { to, special });
            return Ok(());
        }
        let from = self.vector(from, |this, item| this.source(item, ty))?;
        let part_bits = |parts: &[Reg]| match parts.len() as u64 {
            count @ (2 | 4) if components == 1 && count <= ty.size() => Ok(8 * ty.size() / count),
            _ => Err(WRONG_OPERANDS),
        };
        match (&to[..], &from[..]) {
            _ if to.len() == components && from.len() == components => {
                to.iter()
                    .chain(&from)
                    .try_for_each(|&register| self.scopes.check_type(register, ty, Fit::Exact))?;
                let from = Vec::from_iter(from.iter().map(|&from| self.preserved(from, &to)));
                to.iter().zip(from).for_each(|(&to, from)| self.emit(Op::Move { to, from }));
            }
            (parts, &[whole]) => {
                let bits = part_bits(parts)?;
                for (index, &part) in (0..).zip(parts) {
                    let shift = self.scopes.constant(index * bits);
                    self.emit_row(&format!("#extract.u{bits}"), part, &[whole, shift]);
                }
            }
            (&[whole], parts) => {
                let bits = part_bits(parts)?;
                let mut so_far = parts[0];
                for (index, &part) in (0..).zip(parts).skip(1) {
                    let shift = self.scopes.constant(index * bits);
                    so_far = self.emit_row(&format!("#insert.u{bits}"), whole, &[so_far, part, shift]);
                }
            }
            _ => return Err(WRONG_OPERANDS.into()),
        }
        Ok(())
    }

    /// `source`, or a copy if writing `destinations` one by one could change it too early.
    fn preserved(&mut self, source: Reg, destinations: &[Reg]) -> Reg {
        if destinations.len() == 1 || !destinations.contains(&source) {
            return source;
        }
        let copy = self.scopes.temporary();
        self.emit(Op::Move { to: copy, from: source });
        copy
    }

    fn load(
        &mut self,
        Access { space, ty, components }: Access,
        to: &Operand,
        address: &Operand,
    ) -> Decoded<()> {
        let to = self.components(to, components, Self::destination)?;
        to.iter().try_for_each(|&to| self.scopes.check_type(to, ty, Fit::OrWider))?;
        if space == Some(Space::Param) {
            let sign = if matches!(ty, Type::Signed(_)) { 's' } else { 'u' };
            for (index, to) in to.into_iter().enumerate() {
                let (word, shift) = self.param_field(address, ty, index)?;
                let shift = self.scopes.constant(shift);
                self.emit_row(&format!("#extract.{sign}{}", 8 * ty.size()), to, &[word, shift]);
            }
            return Ok(());
        }
        let mut place = self.place(address, space, ty)?;
        place.base = self.preserved(place.base, &to);
        to.into_iter()
            .zip(elements(place, components))
            .for_each(|(to, place)| self.emit(Op::Load { to, place }));
        Ok(())
    }

    fn store(
        &mut self,
        Access { space, ty, components }: Access,
        address: &Operand,
        from: &Operand,
        is_atomic: bool,
    ) -> Decoded<()> {
        let from = self.components(from, components, |this, item| this.source(item, ty))?;
        from.iter().try_for_each(|&from| self.scopes.check_type(from, ty, Fit::OrWider))?;
        if space == Some(Space::Param) {
            for (index, from) in from.into_iter().enumerate() {
                let (word, shift) = self.param_field(address, ty, index)?;
                let shift = self.scopes.constant(shift);
                self.emit_row(&format!("#insert.u{}", 8 * ty.size()), word, &[word, from, shift]);
            }
            return Ok(());
        }
        let places = elements(self.place(address, space, ty)?, components);
        from.into_iter()
            .zip(places)
            .for_each(|(from, place)| self.emit(Op::Store { from, place, is_atomic }));
        Ok(())
    }

    fn atomic(
        &mut self,
        form: &'static Form,
        space: Option<Space>,
        to: Reg,
        address: &Operand,
        operands: &[Operand],
    ) -> Decoded<Op> {
        let place = self.place(address, space, form.output)?;
        let operands = padded(&self.sources(operands, &form.inputs[1..])?);
        Ok(Op::Atomic(Atomic { form, to, place, operands }.into()))
    }

    fn call(&mut self, operands: &[Operand]) -> Decoded<Call> {
        let (results, operands) = match operands {
            [Operand::List(results), rest @ ..] => (&results[..], rest),
            _ => (&[][..], operands),
        };
        // What may follow is the prototype of an indirect call.
        let (callee, arguments) = match operands {
            [callee, Operand::List(arguments), ..] => (callee, &arguments[..]),
            [callee, ..] => (callee, &[][..]),
            [] => return Err(WRONG_OPERANDS.into()),
        };
        let callee = self.source(callee, U64)?;
        Ok(Call { callee, arguments: self.call_list(arguments)?, results: self.call_list(results)? })
    }

    fn barrier(&mut self, kind: BarrierKind, operands: &[Operand]) -> Decoded<Barrier> {
        let (to, predicate, operands) = match (kind, operands) {
            (BarrierKind::Sync | BarrierKind::Arrive, _) => (Reg::SINK, Reg::ZERO, operands),
            (_, [to, middle @ .., predicate]) => {
                (self.destination(to)?, self.source(predicate, Type::Predicate)?, middle)
            }
            _ => return Err(WRONG_OPERANDS.into()),
        };
        let (id, threads) = match operands {
            [id] if kind != BarrierKind::Arrive => (id, None),
            [id, threads] => (id, Some(self.source(threads, U32)?)),
            _ => return Err(WRONG_OPERANDS.into()),
        };
        Ok(Barrier { kind, id: self.source(id, U32)?, threads, to, predicate })
    }

    fn collective(&mut self, opcode: Opcode, operands: &[Operand]) -> Decoded<Collective> {
        let (members, operands) = match (opcode, operands) {
            (
                Opcode::WarpSync | Opcode::Vote { sync: true, .. } | Opcode::Shuffle { sync: true, .. },
                [rest @ .., members],
            ) => (Some(self.source(members, U32)?), rest),
            _ => (None, operands),
        };
        let (kind, to, value) = match (opcode, operands) {
            (Opcode::WarpSync, []) => (Exchange::Sync, Reg::SINK, Reg::ZERO),
            (Opcode::ActiveMask, [to]) => {
                (Exchange::Vote(Vote::Ballot), self.destination(to)?, self.scopes.constant(1))
            }
            (Opcode::Vote { vote, .. }, [to, value]) => {
                (Exchange::Vote(vote), self.destination(to)?, self.source(value, Type::Predicate)?)
            }
            (Opcode::Shuffle { mode, .. }, [to, from @ ..]) => {
                let (to, in_range) = match to {
                    Operand::Pair(pair) => (self.destination(&pair[0])?, self.destination(&pair[1])?),
                    _ => (self.destination(to)?, Reg::SINK),
                };
                let [value, lane, bounds] = padded(&self.sources(from, &[U32; 3])?);
                (Exchange::Shuffle { mode, lane, bounds, in_range }, to, value)
            }
            _ => return Err(WRONG_OPERANDS.into()),
        };
        Ok(Collective { kind, members, to, value })
    }
}

/// The places of a vector's elements.
fn elements(first: Place, count: usize) -> impl Iterator<Item = Place> {
    (0..count as u64).map(move |index| match index {
        0 => Place { align: first.align * count as u8, ..first },
        _ => Place {
            offset: first.offset.wrapping_add(index * first.ty.size()),
            begins_request: false,
            ..first
        },
    })
}
