//! Finds images by their shape: a descriptor whose pointers lead to PTX or to an AMD code object.

use std::mem::offset_of;

use gompx_capi::gomp::*;
use gompx_common::abi::amdgcn::target::CODE_OBJECT_MAGIC;
use gompx_common::abi::image::Format;
use gompx_common::abi::requires::Requires;
use memchr::memmem;

use super::memory::{Memory, WORD};
use super::registration;

pub struct Image<'a> {
    /// `None` if the call that registers the image was not recognised.
    pub format: Option<Format>,
    /// Empty unless the format is known.
    pub requires: Requires,
    pub code: Code<'a>,
    /// Their symbols, as the vendor's assembler spells them.
    pub kernels: Vec<&'a str>,
}

pub enum Code<'a> {
    /// Modules, each with its final NUL.
    Ptx(Vec<&'a [u8]>),
    /// An ELF code object.
    Gcn(&'a [u8]),
}

/// How far into a PTX module its directives may start.
const PREAMBLE_BYTES: usize = 256;

impl Code<'_> {
    /// The compute capability that PTX needs, such as 52 for `sm_52`.
    pub fn compute_capability(&self) -> Option<u32> {
        let Self::Ptx(modules) = self else { return None };
        let target = |module: &&[u8]| {
            let rest = after_directive(module, ".target sm_")?;
            let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            str::from_utf8(&rest[..digits]).ok()?.parse().ok()
        };
        modules.iter().filter_map(target).max()
    }

    /// Whether the PTX that the driver will get is invalid because of `-fstack-protector`.
    pub fn lacks_stack_guard(&self) -> bool {
        let Self::Ptx(modules) = self else { return false };
        // Pruning takes time, and can only make the answer better.
        modules.iter().any(|module| uses_undeclared_guard(module))
            && gompx_ptx::prune(modules, []).iter().any(|module| uses_undeclared_guard(module))
    }
}

/// GCC reads the protector's canary without declaring it. Only a directive, which starts with a dot, could.
fn uses_undeclared_guard(module: &[u8]) -> bool {
    let first_byte_of_line = |at: usize| {
        let start = memchr::memrchr(b'\n', &module[..at]).map_or(0, |end| end + 1);
        module[start..].trim_ascii_start()[0]
    };
    let mentions = Vec::from_iter(memmem::find_iter(module, "__stack_chk_guard").map(first_byte_of_line));
    mentions.iter().any(|&first| first != b'/') && !mentions.contains(&b'.')
}

type Reader = for<'a> fn(&Memory<'a>, u64) -> Option<(Code<'a>, Vec<&'a str>)>;

pub fn find<'a>(memory: &Memory<'a>) -> Vec<Image<'a>> {
    let find_one = |(kind, read): (u32, Reader)| {
        let (descriptor, (code, kernels)) = memory.words().find_map(|at| Some((at, read(memory, at)?)))?;
        let format = memory.segments().find_map(|(_, bytes)| registration::format_in(bytes, kind));
        let has_mask = format.is_some_and(Format::has_mask);
        let mask = descriptor.checked_sub(WORD).filter(|_| has_mask).and_then(|at| memory.word(at, 0));
        Some(Image { format, requires: Requires::from_mask(mask.unwrap_or(0) as u32), code, kernels })
    };
    [(GOMP_TYPE_NVPTX, read_nvptx as Reader), (GOMP_TYPE_GCN, read_gcn)]
        .into_iter()
        .filter_map(find_one)
        .collect()
}

fn read_nvptx<'a>(memory: &Memory<'a>, at: u64) -> Option<(Code<'a>, Vec<&'a str>)> {
    type Descriptor = gomp_nvptx_image;
    let module = |object| {
        let start = memory.word(object, offset_of!(gomp_nvptx_object, text))?;
        let text = memory.bytes(start, memory.word(object, offset_of!(gomp_nvptx_object, size))?)?;
        (text.ends_with(&[0]) && after_directive(text, ".version").is_some()).then_some(text)
    };
    let objects = memory.array::<gomp_nvptx_object>(
        at,
        offset_of!(Descriptor, objects),
        offset_of!(Descriptor, object_count),
    )?;
    let modules = objects.map(module).collect::<Option<Vec<_>>>().filter(|modules| !modules.is_empty())?;
    let functions = memory.array::<gomp_nvptx_function>(
        at,
        offset_of!(Descriptor, functions),
        offset_of!(Descriptor, function_count),
    )?;
    Some((Code::Ptx(modules), names(memory, functions)?))
}

fn read_gcn<'a>(memory: &Memory<'a>, at: u64) -> Option<(Code<'a>, Vec<&'a str>)> {
    type Descriptor = gomp_gcn_image;
    let code = memory.word(at, offset_of!(Descriptor, code))?;
    let start = memory.word(code, offset_of!(gomp_gcn_code, elf))?;
    let elf = memory.bytes(start, memory.word(code, offset_of!(gomp_gcn_code, size))?)?;
    if !elf.starts_with(CODE_OBJECT_MAGIC) {
        return None;
    }
    let kernels = memory.array::<gomp_gcn_kernel>(
        at,
        offset_of!(Descriptor, kernels),
        offset_of!(Descriptor, kernel_count),
    )?;
    let mut kernels = names(memory, kernels)?;
    kernels.retain(|name| !["_init_array", "_fini_array"].contains(name));
    Some((Code::Gcn(elf), kernels))
}

/// Both vendors' entries start with a pointer to the kernel's name.
fn names<'a>(memory: &Memory<'a>, entries: impl Iterator<Item = u64>) -> Option<Vec<&'a str>> {
    entries.map(|entry| memory.c_string(memory.word(entry, 0)?)).collect()
}

fn after_directive<'a>(module: &'a [u8], directive: &str) -> Option<&'a [u8]> {
    let preamble = &module[..module.len().min(PREAMBLE_BYTES)];
    memmem::find(preamble, directive.as_bytes()).map(|at| &preamble[at + directive.len()..])
}
