//! An image's format, which is written down only in the machine code that registers it:
//! `GOMP_offload_register_ver(library_version << 16 | device_version, table, kind, descriptor)`.
//!
//! GCC compiles that call without optimisation, whatever the program's flags.

use gompx_common::abi::image::Format;
use memchr::memmem;

/// The kind is loaded first, and at most this many bytes before the version.
const REACH: usize = 32;

/// The format with which `code` registers an image of `kind`.
pub fn format_in(code: &[u8], kind: u32) -> Option<Format> {
    let registers = |library| {
        (1..=3).flat_map(|device| [x86_64(kind, library, device), aarch64(kind, library, device)]).any(
            |[load_kind, load_version]| {
                memmem::find_iter(code, &load_version)
                    .any(|at| memmem::find(&code[at.saturating_sub(REACH)..at], &load_kind).is_some())
            },
        )
    };
    Format::ALL.into_iter().find(|&format| registers(format as u8))
}

/// `mov $kind, %edx` and `mov $version, %edi`.
fn x86_64(kind: u32, library: u8, device: u8) -> [Vec<u8>; 2] {
    [[&[0xba], &kind.to_le_bytes()[..]].concat(), vec![0xbf, device, 0, library, 0]]
}

/// `mov w2, #kind`, and `mov w0, #device; movk w0, #library, lsl 16`.
fn aarch64(kind: u32, library: u8, device: u8) -> [Vec<u8>; 2] {
    const MOV: u32 = 0x5280_0000;
    const MOVK_HIGH: u32 = 0x72a0_0000;
    let encode = |opcode: u32, register: u32, value: u32| (opcode | value << 5 | register).to_le_bytes();
    [
        encode(MOV, 2, kind).into(),
        [encode(MOV, 0, device.into()), encode(MOVK_HIGH, 0, library.into())].concat(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_call_is_recognised_on_aarch64() {
        // mov w2, #8; mov x1, x0; mov w0, #3; movk w0, #2, lsl #16
        let code = [0x5280_0102_u32, 0xaa00_03e1, 0x5280_0060, 0x72a0_0040].map(u32::to_le_bytes).concat();
        assert_eq!([8, 5].map(|kind| format_in(&code, kind)), [Some(Format::Gcc13), None]);
    }
}
