//! Exclusive-process mode, in which a GPU has one context at most, whichever process made it.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use cudarc::driver::sys::CUresult::*;
use gompx_sim_core::process;

use super::Result;

/// The right to have a context on one GPU. Processes that name the same machine file share its GPUs.
///
/// It is a name in Linux's abstract socket namespace, through which nothing is sent. Such a name
/// belongs to one host, as a GPU does, needs no writable directory, and dies with its process.
pub struct Claim {
    _name: UnixDatagram,
}

impl Claim {
    pub fn take(machine_file: &Path, slot: usize) -> Result<Self> {
        Self::bind(machine_file, slot).map_err(|error| {
            if error.kind() == ErrorKind::AddrInUse {
                return CUDA_ERROR_DEVICE_UNAVAILABLE;
            }
            process::report(format_args!("cannot claim GPU {slot} of {}: {error}", machine_file.display()));
            CUDA_ERROR_UNKNOWN
        })
    }

    fn bind(machine_file: &Path, slot: usize) -> io::Result<Self> {
        let file = fs::metadata(machine_file)?;
        let name = format!("gompx-sim/{:x}/{:x}/{slot}", file.dev(), file.ino());
        UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?).map(|_name| Self { _name })
    }
}
