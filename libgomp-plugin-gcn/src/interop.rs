//! `interop` objects: HIP's if that is installed and HSA is not preferred.

use std::ffi::{CStr, c_int, c_void};
use std::ptr;

use gompx_common::base::error::Result;
use gompx_common::driver::interop::{Interop, Runtime, Value};

use crate::agent::Agent;
use crate::aql::AqlQueue;
use crate::hip::{Hip, HipStream};
use crate::hsa::*;
use crate::signal::Signal;

pub enum AmdInterop {
    Hip { hip: &'static Hip, device: c_int, stream: Option<HipStream> },
    Hsa { hsa: &'static Hsa, agent: &'static Agent, queue: Option<AqlQueue> },
}

impl AmdInterop {
    pub fn new(
        hsa: &'static Hsa,
        agent: &'static Agent,
        preferred: &[Runtime],
        wants_stream: bool,
    ) -> Result<Self> {
        let choice = preferred.iter().find(|runtime| matches!(runtime, Runtime::Hip | Runtime::Hsa));
        Ok(match (choice != Some(&Runtime::Hsa)).then(Hip::get).flatten() {
            Some(hip) => {
                let device = agent.position as c_int;
                Self::Hip {
                    hip,
                    device,
                    stream: wants_stream.then(|| HipStream::new(hip, device)).transpose()?,
                }
            }
            None => Self::Hsa {
                hsa,
                agent,
                queue: wants_stream.then(|| AqlQueue::new(hsa, agent.handle, None)).transpose()?,
            },
        })
    }
}

impl Interop for AmdInterop {
    fn runtime(&self) -> Runtime {
        match self {
            Self::Hip { .. } => Runtime::Hip,
            Self::Hsa { .. } => Runtime::Hsa,
        }
    }

    fn vendor(&self) -> (isize, &'static CStr) {
        (1, c"amd")
    }

    fn device(&self) -> Value {
        match self {
            Self::Hip { device, .. } => Value::Integer(*device as isize),
            Self::Hsa { agent, .. } => Value::Pointer(ptr::from_ref(&agent.handle).cast_mut().cast()),
        }
    }

    fn context(&self) -> Result<*mut c_void> {
        match self {
            Self::Hip { hip, device, .. } => hip.context(*device),
            Self::Hsa { .. } => Ok(ptr::null_mut()),
        }
    }

    fn stream(&self) -> Option<Value> {
        match self {
            Self::Hip { stream, .. } => stream.as_ref().map(|stream| Value::Pointer(stream.handle)),
            Self::Hsa { queue, .. } => queue.as_ref().map(|queue| Value::Pointer(queue.handle.cast())),
        }
    }

    fn wait(&self) -> Result<()> {
        match self {
            Self::Hip { stream: Some(stream), .. } => stream.synchronize()?,
            // That the GPU has read the program's packets would not mean that their work has ended.
            Self::Hsa { hsa, queue: Some(queue), .. } => {
                let mut done = Signal::new(hsa)?;
                // SAFETY: the signal lives until the packet has lowered it.
                unsafe { queue.barrier(hsa_signal_t::default(), done.arm()) };
                done.finish();
            }
            _ => {}
        }
        Ok(())
    }
}
