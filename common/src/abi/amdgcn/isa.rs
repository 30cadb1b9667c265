//! The instruction sets that GCC 12 to 17 can build for.

#[derive(Debug, PartialEq, Eq)]
pub struct Isa {
    /// As the runtime and `-march` spell it.
    pub name: &'static str,
    /// The low byte of a code object's `e_flags`.
    pub code: u8,
    /// A SIMD's vector registers, for waves of 64 lanes.
    pub vgprs: u32,
    /// The generic target whose code also runs here.
    pub family: Option<&'static str>,
}

const fn isa(name: &'static str, code: u8, vgprs: u32, family: Option<&'static str>) -> Isa {
    Isa { name, code, vgprs, family }
}

const GFX9: Option<&str> = Some("gfx9-generic");
const GFX9_4: Option<&str> = Some("gfx9-4-generic");
const GFX10_3: Option<&str> = Some("gfx10-3-generic");
const GFX11: Option<&str> = Some("gfx11-generic");

static ISAS: [Isa; 31] = [
    isa("gfx803", 0x2a, 256, None),
    isa("gfx900", 0x2c, 256, GFX9),
    isa("gfx902", 0x2d, 256, GFX9),
    isa("gfx904", 0x2e, 256, GFX9),
    isa("gfx906", 0x2f, 256, GFX9),
    isa("gfx908", 0x30, 256, None),
    isa("gfx909", 0x31, 256, GFX9),
    isa("gfx90a", 0x3f, 512, None),
    isa("gfx90c", 0x32, 256, GFX9),
    isa("gfx942", 0x4c, 512, GFX9_4),
    isa("gfx950", 0x4f, 512, GFX9_4),
    isa("gfx1030", 0x36, 512, GFX10_3),
    isa("gfx1031", 0x37, 512, GFX10_3),
    isa("gfx1032", 0x38, 512, GFX10_3),
    isa("gfx1033", 0x39, 512, GFX10_3),
    isa("gfx1034", 0x3e, 512, GFX10_3),
    isa("gfx1035", 0x3d, 512, GFX10_3),
    isa("gfx1036", 0x45, 512, GFX10_3),
    isa("gfx1100", 0x41, 768, GFX11),
    isa("gfx1101", 0x46, 768, GFX11),
    isa("gfx1102", 0x47, 512, GFX11),
    isa("gfx1103", 0x44, 512, GFX11),
    isa("gfx1150", 0x43, 512, GFX11),
    isa("gfx1151", 0x4a, 768, GFX11),
    isa("gfx1152", 0x55, 512, GFX11),
    isa("gfx1153", 0x58, 512, GFX11),
    isa("gfx1154", 0x57, 512, GFX11),
    isa("gfx9-generic", 0x51, 256, None),
    isa("gfx9-4-generic", 0x5f, 512, None),
    isa("gfx10-3-generic", 0x53, 512, None),
    isa("gfx11-generic", 0x54, 512, None),
];

impl Isa {
    pub fn named(name: &str) -> Option<&'static Self> {
        ISAS.iter().find(|isa| isa.name == name)
    }

    pub fn with_code(code: u8) -> Option<&'static Self> {
        ISAS.iter().find(|isa| isa.code == code)
    }

    pub fn runs(&self, code: &Self) -> bool {
        self == code || self.family == Some(code.name)
    }

    /// GCC's name for it.
    pub fn march(&self) -> &'static str {
        if self.name == "gfx803" { "fiji" } else { self.name }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_codes_are_unique_and_families_exist() {
        for isa in &ISAS {
            assert_eq!((Isa::named(isa.name), Isa::with_code(isa.code)), (Some(isa), Some(isa)));
            assert!(
                isa.family.is_none_or(|family| Isa::named(family).is_some_and(|generic| isa.runs(generic)))
            );
        }
    }
}
