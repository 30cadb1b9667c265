//! Loads, stores and atomics, and the lane exchanges that use the LDS hardware.

use gompx_sim_core::fault::Cause;

use super::transfer::{Atomic, Transfer};
use super::{Encoding, Handler, Op, Segment, no_effect};
use crate::isa::cross_lane::swizzle_source;
use crate::isa::operand::{FLAT_SCRATCH, Operand};
use crate::isa::spaces::{APERTURE_BYTES, LDS_APERTURE, PRIVATE_APERTURE, Place};
use crate::isa::value::{Type, Value};
use crate::isa::wave::lanes_in;
use crate::isa::{Instruction, LANES, Spaces, Stop, Wave};

const fn load(bytes: u8) -> Transfer {
    Transfer::Load { bytes, signed: false }
}

const fn signed_load(bytes: u8) -> Transfer {
    Transfer::Load { bytes, signed: true }
}

const fn store(bytes: u8) -> Transfer {
    Transfer::Store { bytes }
}

const SCALAR: &[(u32, &str, Transfer)] = &[
    (0x00, "load_dword", load(4)),
    (0x01, "load_dwordx2", load(8)),
    (0x02, "load_dwordx4", load(16)),
    (0x03, "load_dwordx8", load(32)),
    (0x04, "load_dwordx16", load(64)),
    (0x10, "store_dword", store(4)),
    (0x11, "store_dwordx2", store(8)),
    (0x12, "store_dwordx4", store(16)),
];

const FLAT: &[(u32, &str, Transfer)] = &[
    (0x10, "load_ubyte", load(1)),
    (0x11, "load_sbyte", signed_load(1)),
    (0x12, "load_ushort", load(2)),
    (0x13, "load_sshort", signed_load(2)),
    (0x14, "load_dword", load(4)),
    (0x15, "load_dwordx2", load(8)),
    (0x16, "load_dwordx3", load(12)),
    (0x17, "load_dwordx4", load(16)),
    (0x18, "store_byte", store(1)),
    (0x1a, "store_short", store(2)),
    (0x1c, "store_dword", store(4)),
    (0x1d, "store_dwordx2", store(8)),
    (0x1e, "store_dwordx3", store(12)),
    (0x1f, "store_dwordx4", store(16)),
];

const LDS: &[(u32, &str, Transfer)] = &[
    (0x0d, "write_b32", store(4)),
    (0x1e, "write_b8", store(1)),
    (0x1f, "write_b16", store(2)),
    (0x36, "read_b32", load(4)),
    (0x39, "read_i8", signed_load(1)),
    (0x3a, "read_u8", load(1)),
    (0x3b, "read_i16", signed_load(2)),
    (0x3c, "read_u16", load(2)),
    (0x4d, "write_b64", store(8)),
    (0x76, "read_b64", load(8)),
    (0xde, "write_b96", store(12)),
    (0xdf, "write_b128", store(16)),
    (0xfe, "read_b96", load(12)),
    (0xff, "read_b128", load(16)),
];

/// The scalar and flat atomics, in opcode order. The 64-bit forms are 0x20 higher.
const ATOMICS: &[(&str, Atomic)] = &[
    ("swap", Atomic::Swap),
    ("cmpswap", Atomic::CompareSwap),
    ("add", Atomic::Add),
    ("sub", Atomic::Subtract),
    ("smin", Atomic::SignedMin),
    ("umin", Atomic::UnsignedMin),
    ("smax", Atomic::SignedMax),
    ("umax", Atomic::UnsignedMax),
    ("and", Atomic::And),
    ("or", Atomic::Or),
    ("xor", Atomic::Xor),
    ("inc", Atomic::Increment),
    ("dec", Atomic::Decrement),
];

/// The forms that return the old value are 0x20 higher, and the 64-bit forms 0x40.
const LDS_ATOMICS: &[(u32, &str, char, Atomic)] = &[
    (0x00, "add", 'u', Atomic::Add),
    (0x01, "sub", 'u', Atomic::Subtract),
    (0x02, "rsub", 'u', Atomic::SubtractFromData),
    (0x03, "inc", 'u', Atomic::Increment),
    (0x04, "dec", 'u', Atomic::Decrement),
    (0x05, "min", 'i', Atomic::SignedMin),
    (0x06, "max", 'i', Atomic::SignedMax),
    (0x07, "min", 'u', Atomic::UnsignedMin),
    (0x08, "max", 'u', Atomic::UnsignedMax),
    (0x09, "and", 'b', Atomic::And),
    (0x0a, "or", 'b', Atomic::Or),
    (0x0b, "xor", 'b', Atomic::Xor),
    (0x0d, "wrxchg", 'b', Atomic::Swap),
    (0x10, "cmpst", 'b', Atomic::CompareStore),
];

pub fn ops() -> Vec<Op> {
    let scalar_caches = handled! { Smem;
        0x20 s_dcache_inv() -> () = no_effect;
        0x21 s_dcache_wb() -> () = no_effect;
        0x22 s_dcache_inv_vol() -> () = no_effect;
        0x23 s_dcache_wb_vol() -> () = no_effect;
    };
    let vector_caches = handled! { Mubuf;
        0x28 buffer_wbl2() -> () = no_effect;
        0x29 buffer_invl2() -> () = no_effect;
        0x3e buffer_wbinvl1() -> () = no_effect;
        0x3f buffer_wbinvl1_vol() -> () = no_effect;
    };
    let exchanges = handled! { Ds;
        0x3d ds_swizzle_b32(u32) -> u32 = swizzle;
        0x3f ds_bpermute_b32(u32, u32) -> u32 = permute_backwards;
    };
    [
        family(Encoding::Smem, "s", SCALAR, Some(0x80), access_scalar),
        family(Encoding::Flat(Segment::Flat), "flat", FLAT, Some(0x40), access_flat),
        family(Encoding::Flat(Segment::Global), "global", FLAT, Some(0x40), access_global),
        family(Encoding::Flat(Segment::Scratch), "scratch", FLAT, None, access_scratch),
        family(Encoding::Ds, "ds", LDS, None, access_lds),
        lds_atomics(),
        scalar_caches,
        vector_caches,
        exchanges,
    ]
    .concat()
}

fn family(
    encoding: Encoding,
    prefix: &str,
    plain: &[(u32, &str, Transfer)],
    first_atomic: Option<u32>,
    run: Handler,
) -> Vec<Op> {
    let row = |opcode, name: &str, transfer| Op {
        transfer: Some(transfer),
        ..Op::new::<(), ()>(encoding, opcode, &format!("{prefix}_{name}"), run)
    };
    let mut rows = Vec::from_iter(plain.iter().map(|&(opcode, name, transfer)| row(opcode, name, transfer)));
    for (opcode, &(name, change)) in first_atomic.into_iter().flat_map(|first| (first..).zip(ATOMICS)) {
        rows.push(row(opcode, &format!("atomic_{name}"), Transfer::Atomic { bytes: 4, change }));
        rows.push(row(opcode + 0x20, &format!("atomic_{name}_x2"), Transfer::Atomic { bytes: 8, change }));
    }
    rows
}

fn lds_atomics() -> Vec<Op> {
    let forms = [
        (0x00, Type::B32, false),
        (0x20, Type::B32, true),
        (0x40, Type::U64, false),
        (0x60, Type::U64, true),
    ];
    let mut rows = Vec::new();
    for &(opcode, stem, letter, change) in LDS_ATOMICS {
        // A swap that returns nothing is `ds_write`.
        for (step, data, returns) in
            forms.into_iter().filter(|&(.., returns)| returns || change != Atomic::Swap)
        {
            let name = format!("ds_{stem}{}_{letter}{}", if returns { "_rtn" } else { "" }, data.bits());
            rows.push(Op {
                sources: [Type::B32, data, if change == Atomic::CompareStore { data } else { Type::None }],
                result: if returns { data } else { Type::None },
                transfer: Some(Transfer::Atomic { bytes: 4 * data.registers(), change }),
                ..Op::new::<(), ()>(Encoding::Ds, opcode + step, &name, access_lds)
            });
        }
    }
    rows
}

#[inline(always)]
fn access(
    lanes: u64,
    wave: &mut Wave,
    spaces: &mut Spaces,
    inst: &Instruction,
    locate: impl Fn(&Wave, usize) -> Place,
) -> Result<(), Stop> {
    let transfer = inst.op.transfer.expect("the table gives these handlers a transfer");
    if let Some(traffic) = &mut spaces.traffic {
        let (Transfer::Load { bytes, .. } | Transfer::Store { bytes } | Transfer::Atomic { bytes, .. }) =
            transfer;
        let addresses = lanes_in(lanes).filter_map(|lane| locate(wave, lane).global_address());
        traffic.count_request(addresses, bytes.into(), matches!(transfer, Transfer::Atomic { .. }));
    }
    for lane in lanes_in(lanes) {
        // Nearly every access is a whole register or pair in global memory, which needs no splitting.
        let done = match (transfer, locate(wave, lane)) {
            (Transfer::Load { bytes: 4, .. }, Place::Global(at)) => {
                load_whole::<u32>(wave, spaces, inst, lane, at)
            }
            (Transfer::Load { bytes: 8, .. }, Place::Global(at)) => {
                load_whole::<u64>(wave, spaces, inst, lane, at)
            }
            (Transfer::Store { bytes: 4 }, Place::Global(at)) => {
                store_whole::<u32>(wave, spaces, inst, lane, at)
            }
            (Transfer::Store { bytes: 8 }, Place::Global(at)) => {
                store_whole::<u64>(wave, spaces, inst, lane, at)
            }
            (_, place) => {
                transfer.perform(wave, spaces, inst, lane, place).map_err(|cause| Stop::fault(lane, cause))
            }
        };
        done?;
    }
    Ok(())
}

#[inline(always)]
fn load_whole<T: Value>(
    wave: &mut Wave,
    spaces: &mut Spaces,
    inst: &Instruction,
    lane: usize,
    address: u64,
) -> Result<(), Stop> {
    let value = spaces
        .global
        .load_for_kernel(address, size_of::<T>() as u64)
        .map_err(|bad| Stop::fault(lane, bad.into()))?;
    wave.write(inst.result, T::TYPE, lane, value);
    Ok(())
}

#[inline(always)]
fn store_whole<T: Value>(
    wave: &Wave,
    spaces: &mut Spaces,
    inst: &Instruction,
    lane: usize,
    address: u64,
) -> Result<(), Stop> {
    let value = wave.read(inst.sources[1], T::TYPE, lane);
    spaces.global.store(address, size_of::<T>() as u64, value).map_err(|bad| Stop::fault(lane, bad.into()))
}

fn access_scalar(wave: &mut Wave, spaces: &mut Spaces, inst: &Instruction) -> Result<(), Stop> {
    access(1, wave, spaces, inst, |wave, _| inst.place(Encoding::Smem, wave, 0))
}

fn access_flat(wave: &mut Wave, spaces: &mut Spaces, inst: &Instruction) -> Result<(), Stop> {
    access(wave.exec(), wave, spaces, inst, |wave, lane| {
        inst.place(Encoding::Flat(Segment::Flat), wave, lane)
    })
}

fn access_global(wave: &mut Wave, spaces: &mut Spaces, inst: &Instruction) -> Result<(), Stop> {
    access(wave.exec(), wave, spaces, inst, |wave, lane| {
        inst.place(Encoding::Flat(Segment::Global), wave, lane)
    })
}

fn access_scratch(wave: &mut Wave, spaces: &mut Spaces, inst: &Instruction) -> Result<(), Stop> {
    access(wave.exec(), wave, spaces, inst, |wave, lane| {
        inst.place(Encoding::Flat(Segment::Scratch), wave, lane)
    })
}

fn access_lds(wave: &mut Wave, spaces: &mut Spaces, inst: &Instruction) -> Result<(), Stop> {
    access(wave.exec(), wave, spaces, inst, |wave, lane| inst.place(Encoding::Ds, wave, lane))
}

fn private(wave: &Wave, lane: usize, offset: u64) -> Place {
    let lane_base = wave.pair(FLAT_SCRATCH).wrapping_add(4 * lane as u64);
    Place::Private { lane_base, offset: offset % APERTURE_BYTES }
}

/// A 32-bit register, or zero if the operand is absent.
#[inline(always)]
fn word(wave: &Wave, operand: Operand, lane: usize) -> u64 {
    if operand == Operand::None { 0 } else { wave.read(operand, Type::B32, lane) }
}

impl Instruction {
    /// Where a lane's access goes. `encoding` is the instruction's own, which each handler knows in advance.
    #[inline(always)]
    pub(in crate::isa) fn place(&self, encoding: Encoding, wave: &Wave, lane: usize) -> Place {
        let [first, _, third] = self.sources;
        match encoding {
            Encoding::Smem => {
                let base = wave.read(first, Type::U64, 0).wrapping_add(word(wave, third, 0));
                // The scalar unit ignores the two low bits.
                Place::Global(self.offset(base) & !3)
            }
            Encoding::Flat(Segment::Flat) => {
                // The aperture is chosen before the offset is added.
                let base = wave.read(first, Type::U64, lane);
                match base & !(APERTURE_BYTES - 1) {
                    LDS_APERTURE => Place::Lds(self.offset(base) % APERTURE_BYTES),
                    PRIVATE_APERTURE => private(wave, lane, self.offset(base)),
                    _ => Place::Global(self.offset(base)),
                }
            }
            Encoding::Flat(Segment::Global) => Place::Global(self.offset(match third {
                Operand::None => wave.read(first, Type::U64, lane),
                base => wave.read(base, Type::U64, 0).wrapping_add(word(wave, first, lane)),
            })),
            Encoding::Flat(Segment::Scratch) => {
                private(wave, lane, self.offset(word(wave, first, lane) + word(wave, third, lane)))
            }
            _ => Place::Lds(self.offset(word(wave, first, lane)) % APERTURE_BYTES),
        }
    }

    #[inline(always)]
    fn offset(&self, address: u64) -> u64 {
        address.wrapping_add_signed(self.immediate.into())
    }
}

fn permute_backwards(wave: &mut Wave, _: &mut Spaces, inst: &Instruction) -> Result<(), Stop> {
    let [address, data, _] = inst.sources;
    let sources = std::array::from_fn(|lane| inst.offset(word(wave, address, lane)) as usize / 4 % LANES);
    exchange(wave, inst.result, data, sources);
    Ok(())
}

fn swizzle(wave: &mut Wave, _: &mut Spaces, inst: &Instruction) -> Result<(), Stop> {
    let mut sources = [0; LANES];
    for (lane, source) in sources.iter_mut().enumerate() {
        *source = swizzle_source(inst.immediate.cast_unsigned(), lane)
            .ok_or_else(|| Stop::fault(lane, Cause::Unsupported("this swizzle mode".into())))?;
    }
    exchange(wave, inst.result, inst.sources[0], sources);
    Ok(())
}

/// An inactive lane supplies zero.
fn exchange(wave: &mut Wave, result: Operand, data: Operand, sources: [usize; LANES]) {
    let exec = wave.exec();
    let values = sources.map(|source| if exec >> source & 1 == 1 { word(wave, data, source) } else { 0 });
    wave.write_row(result, Type::B32, exec, &values);
}
