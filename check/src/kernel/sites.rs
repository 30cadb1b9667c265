//! The instructions of a kernel that reach memory, and whose code they are.

use std::collections::BTreeMap;
use std::sync::Mutex;

use gompx_sim_core::check::Gpu;
use gompx_sim_core::fault::Site;
use gompx_sim_core::process::lock;
use rustc_hash::FxHashMap;

use crate::findings::{Construct, Location};

/// Debug information puts the device libraries' code in these directories of GCC's tree.
const LIBRARY_DIRECTORIES: [&str; 6] =
    ["/libgomp/", "/newlib/", "/libgfortran/", "/libgcc/", "/libatomic/", "/libstdc++-v3/"];

/// Finding a line is slow, and a kernel is launched many times.
static DESCRIBED: Mutex<BTreeMap<u64, Site>> = Mutex::new(BTreeMap::new());

/// Numbers each instruction with the call that it is in.
#[derive(Default)]
pub struct Sites {
    numbers: FxHashMap<(u64, Option<u64>), u16>,
    all: Vec<(u64, Option<u64>)>,
}

/// An instruction, and its caller.
pub struct Described(pub Site, pub Option<Site>);

impl Sites {
    /// The instructions of an enormous kernel share the last number.
    #[inline]
    pub fn number(&mut self, pc: u64, caller: Option<u64>) -> u16 {
        *self.numbers.entry((pc, caller)).or_insert_with(|| {
            self.all.push((pc, caller));
            (self.all.len() - 1).try_into().unwrap_or(u16::MAX)
        })
    }

    pub fn describe(&self, number: u16, gpu: &dyn Gpu) -> Described {
        let describe = |pc| lock(&DESCRIBED).entry(pc).or_insert_with(|| gpu.site(pc)).clone();
        let (pc, caller) = self.all[usize::from(number)];
        Described(describe(pc), caller.map(describe))
    }
}

impl Described {
    pub fn location(&self, region: Option<Construct>) -> Location {
        location([&self.0].into_iter().chain(&self.1), region)
    }

    pub fn is_in_libgomp(&self) -> bool {
        ["omp_", "gomp_", "GOMP_"].iter().any(|prefix| self.0.function.starts_with(prefix))
    }

    /// GCC has no instruction for some atomic operations, and makes them of plain accesses to a whole word.
    pub fn is_in_an_atomic_helper(&self) -> bool {
        ["__atomic", "__sync", "libat_"].iter().any(|prefix| self.0.function.starts_with(prefix))
    }
}

/// Without `-g`, only a region's own function is known to be the program's.
pub fn is_the_programs(site: &Site) -> bool {
    let is_in_a_library = |file: &str| LIBRARY_DIRECTORIES.iter().any(|it| file.contains(it));
    site.function.contains("_omp_fn") || site.source.as_ref().is_some_and(|it| !is_in_a_library(&it.file))
}

/// The innermost of some calls that is a line of the program's, or else the region's construct.
pub fn location<'a>(mut calls: impl Iterator<Item = &'a Site>, region: Option<Construct>) -> Location {
    let of_region = region.map(Construct::location).unwrap_or_default();
    let Some(source) = calls.find_map(|site| site.source.as_ref().filter(|_| is_the_programs(site))) else {
        return of_region;
    };
    let file = Some(source.file.clone().into());
    // Only the host's debug information has the compiler's directory.
    let absolute_file = of_region.absolute_file.filter(|_| of_region.file == file);
    Location {
        text: format!("{}:{}", source.file, source.line),
        file,
        absolute_file,
        line: source.line.try_into().ok(),
    }
}
