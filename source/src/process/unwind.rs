//! How to get from a frame to its caller's, as `.eh_frame` says.

use std::array;

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Register, RegisterRule};
use gimli::{UnwindContext, UnwindExpression, UnwindSection};
use object::{Object as _, ObjectSection};

use super::frame::{ADDRESS_BITS, KEPT, RETURN_ADDRESS, Registers, VENDOR};
use super::loader::Object;
use crate::call::Call;
use crate::dwarf::Bytes;
use crate::dwarf::expression::Expression;

/// The rules at one instruction.
pub struct Rules {
    section: EhFrame<Bytes>,
    encoding: gimli::Encoding,
    cfa: CfaRule<usize>,
    return_address: Option<RegisterRule<usize>>,
    kept: [Option<RegisterRule<usize>>; KEPT.len()],
}

impl Rules {
    pub fn at(object: &Object, pc: u64) -> Option<Self> {
        let (file, pc) = (&object.elf()?.file, pc.wrapping_sub(object.bias));
        let find = |name| file.section_by_name(name).and_then(|it| Some((it.address(), it.data().ok()?)));
        let (frames, index) = (find(".eh_frame")?, find(".eh_frame_hdr")?);
        let bases = BaseAddresses::default().set_eh_frame(frames.0).set_eh_frame_hdr(index.0);
        let mut section = EhFrame::new(frames.1, LittleEndian);
        section.set_vendor(VENDOR);
        let index = EhFrameHdr::new(index.1, LittleEndian).parse(&bases, 8).ok()?;
        let entry = index.table()?.fde_for_address(&section, &bases, pc, EhFrame::cie_from_offset).ok()?;
        let mut context = Box::new(UnwindContext::new());
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, pc).ok()?;
        Some(Self {
            section,
            encoding: entry.cie().encoding(),
            cfa: row.cfa().clone(),
            return_address: row.register(Register(RETURN_ADDRESS)),
            kept: KEPT.map(|number| row.register(Register(number))),
        })
    }

    /// The canonical frame address: the stack pointer before the call that made this frame.
    pub fn cfa(&self, call: &Call) -> Option<u64> {
        match self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                call.registers.get(register)?.checked_add_signed(offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, call),
        }
    }

    pub fn caller(&self, call: &Call) -> Option<Registers> {
        // A frame is always above the one that it calls, so a damaged stack cannot make a walk endless.
        let cfa = call.cfa.filter(|&cfa| cfa > call.registers.stack_pointer)?;
        let restore = |rule: &Option<_>, unchanged| match *rule {
            None | Some(RegisterRule::SameValue) => unchanged,
            Some(RegisterRule::Offset(offset)) => {
                call.process.memory.read(cfa.checked_add_signed(offset)?, 8)
            }
            Some(RegisterRule::Expression(at)) => call.process.memory.read(self.evaluate(at, call)?, 8),
            Some(_) => None,
        };
        Some(Registers {
            return_address: restore(&self.return_address, None)? & ADDRESS_BITS,
            stack_pointer: cfa,
            kept: array::from_fn(|index| restore(&self.kept[index], call.registers.kept[index])),
        })
    }

    /// GCC needs expressions for the functions that realign the stack.
    fn evaluate(&self, expression: UnwindExpression<usize>, call: &Call) -> Option<u64> {
        let code = expression.get(&self.section).ok()?;
        Expression { code, encoding: self.encoding }.value(call.into())
    }
}
