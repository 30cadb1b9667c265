//! libgompx-check.so: finds wrong mappings and races, and says so in the program's terms.
//!
//! `gompx run --check` preloads it. It has two doors. Through one the companion tells it of each construct
//! ([`program`]). Through the other the software GPUs tell it of each copy, load and store ([`gpus`]).
//! The plugins know nothing of it.

mod faults;
mod findings;
mod gpus;
mod heap;
mod host;
mod host_access;
mod kernel;
mod memory;
mod program;
mod queues;
mod races;
mod regions;
mod run;
mod sections;

use gompx_check_door as door;
use gompx_sim_core::check;

/// The unit in which a kernel's accesses are recorded.
const PAGE: u64 = 2048;

#[unsafe(export_name = "gompx_check_gpus")]
extern "C" fn door_for_gpus(fingerprint: u64, checker: &mut Option<&'static dyn check::Checker>) {
    *checker = (run::is_checked() && fingerprint == check::fingerprint()).then_some(&gpus::Gpus);
}

#[unsafe(export_name = "gompx_check_program")]
extern "C" fn door_for_program(fingerprint: u64, checker: &mut Option<&'static dyn door::Checker>) {
    *checker = (run::is_checked() && fingerprint == door::fingerprint()).then_some(&program::Program);
}

const _: (check::Door, door::Door) = (door_for_gpus, door_for_program);
