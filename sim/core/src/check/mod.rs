//! The door through which a software GPU tells the checker what it does.
//!
//! The checker is a library of its own, since one process can have both vendors' GPUs. It is there only
//! under `--check`. Rust's own types pass through the door, so it opens only within one build.

mod taint;

use std::any::TypeId;
use std::ffi::c_void;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;
use std::sync::LazyLock;

pub use self::taint::{Flow, Taint, Taints};
use crate::fault::{KernelFault, Site};

/// Pseudo-addresses for a team's on-chip memory, and for one lane's private memory. Each is followed
/// by the offset in that memory.
pub const TEAM_MEMORY: u64 = 1 << 62;
pub const LANE_MEMORY: u64 = 1 << 63;

pub trait Checker: Sync {
    fn allocated(&self, block: Range<u64>);
    fn freed(&self, start: u64);
    /// The driver has read or written bytes, which may be anywhere. A copy has both ends.
    fn transferred(&self, to: Option<u64>, from: Option<u64>, len: u64);
    /// `table` is the kernel's first argument, which for GCC's is the table of its data.
    fn begin_kernel(&'static self, name: &str, table: u64, gpu: &mut dyn Gpu) -> Box<dyn Kernel>;
}

/// The checker's side of one launch.
pub trait Kernel: Send {
    /// Comes before the access is made. For a load, tells which lanes get an undefined value.
    fn access(&mut self, access: &Access, gpu: &mut dyn Gpu) -> Option<Taint>;
    /// An undefined value decides a branch or an address.
    fn decide(&mut self, value: Taint, gpu: &mut dyn Gpu);
    fn fence(&mut self, thread: Thread);
    /// The lanes of a thread have met.
    fn converge(&mut self, thread: Thread);
    fn barrier(&mut self, team: u64);
    fn end_team(&mut self, team: u64);
    fn end(&mut self, fault: Option<&KernelFault>, gpu: &mut dyn Gpu);
}

/// What the checker may ask of the GPU that runs a kernel.
pub trait Gpu {
    fn load(&mut self, address: u64, size: u64) -> Option<u64>;
    /// This is slow.
    fn site(&self, pc: u64) -> Site;
}

/// A warp or wave, which is what GCC calls a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread {
    pub team: u64,
    pub index: u32,
}

/// One instruction's loads or stores.
pub struct Access<'a> {
    pub thread: Thread,
    /// The instruction, and the call that it is in. Each is unique in the process.
    pub pc: u64,
    pub caller: Option<u64>,
    pub operation: Operation,
    pub is_atomic: bool,
    /// At most 8 bytes for each lane.
    pub size: u64,
    /// A bit for each of `addresses` that is used.
    pub lanes: u64,
    pub addresses: &'a [u64],
    pub lane_use: LaneUse,
    /// The lanes that store another value than is there.
    pub changes: u64,
    /// What is undefined of the stored values.
    pub taint: Option<Taint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneUse {
    /// The other lanes wait, so no vector loop is running.
    One,
    /// They act for one thread, in an order that the compiler has made sure of.
    Together,
    /// Each has a loop iteration of its own.
    Iterations,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Load,
    Store,
    /// A store of something that is computed from the old value.
    Update,
}

/// The checker's export. It fills in `checker` if it is at work and has the same [`fingerprint`].
pub type Door = extern "C" fn(fingerprint: u64, checker: &mut Option<&'static dyn Checker>);

/// It differs between compilers and between releases of this crate.
pub fn fingerprint() -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(TypeId::of::<dyn Checker>())
}

/// The first call takes the loader's lock.
#[inline]
pub fn checker() -> Option<&'static dyn Checker> {
    static CHECKER: LazyLock<Option<&dyn Checker>> = LazyLock::new(|| {
        let mut checker = None;
        // SAFETY: the symbol has that type, and a preloaded library is never unloaded.
        unsafe {
            let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"gompx_check_gpus".as_ptr());
            std::mem::transmute::<*mut c_void, Option<Door>>(symbol)?(fingerprint(), &mut checker);
        }
        checker
    });
    *CHECKER
}

pub fn transferred(to: Option<u64>, from: Option<u64>, len: u64) {
    checker().inspect(|checker| checker.transferred(to, from, len));
}

/// The lanes whose bits are set, from the lowest.
#[inline(always)]
pub fn lanes_in(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// [`Access::changes`]. A lane that stores where the one before it did is compared with that one.
#[inline]
pub fn changes(
    lanes: u64,
    addresses: &[u64],
    size: u64,
    new: impl Fn(usize) -> u64,
    mut old: impl FnMut(usize) -> Option<u64>,
) -> u64 {
    let (mut changes, mut before) = (0, None);
    for lane in lanes_in(lanes) {
        let (address, value) = (addresses[lane], new(lane));
        let old = match before.replace((address, value)) {
            Some((same, value)) if same == address => Some(value),
            _ => old(lane),
        };
        changes |= u64::from(old.is_none_or(|old| (old ^ value) << (64 - 8 * size) != 0)) << lane;
    }
    changes
}
