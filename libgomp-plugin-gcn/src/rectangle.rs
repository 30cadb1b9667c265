//! Copies of two and three dimensions. The copy engines reach only pinned host memory, and need
//! whole words between rows, so the host's rows are packed into a buffer that has both.

use gompx_common::base::address::{DeviceAddr, HostSource, HostTarget, Span};
use gompx_common::base::error::Result;
use gompx_common::call;
use gompx_common::driver::rectangle::{End, Rectangle};

use crate::agent::Agent;
use crate::hsa::*;
use crate::signal::Signal;

const WORD: u64 = 4;
/// Wider rows are worth a copy each, and SDMA's packets have no room for much larger pitches.
const MAX_WIDTH: u64 = 64 << 10;
const MAX_PITCH: u64 = 1 << 19;

pub struct Engine<'a> {
    hsa: &'static Hsa,
    agent: &'a Agent,
    staging: Span,
    done: Signal,
}

impl<'a> Engine<'a> {
    pub fn new(hsa: &'static Hsa, agent: &'a Agent, staging: Span) -> Result<Self> {
        Ok(Self { hsa, agent, staging, done: Signal::new(hsa)? })
    }

    /// # Safety
    /// An end that is on the host is valid for all of the rectangle, and `staging` is ours.
    pub unsafe fn copy(&mut self, &Rectangle { to, from, width, rows, planes }: &Rectangle) -> Result<bool> {
        let suits = |end: End| {
            // The runtime wants a row's offset from its word, and its width, to fit in the pitch.
            !end.is_on_device
                || end.pitch.is_multiple_of(WORD)
                    && (end.start.0 % WORD + width..=MAX_PITCH).contains(&end.pitch)
        };
        if width > MAX_WIDTH || !suits(to) || !suits(from) {
            return Ok(false);
        }
        let packed = End {
            start: self.staging.start,
            is_on_device: false,
            pitch: width.next_multiple_of(WORD),
            height: 0,
        };
        let batch = self.staging.len / packed.pitch;
        for (plane, first) in
            (0..planes).flat_map(|plane| (0..rows).step_by(batch as usize).map(move |first| (plane, first)))
        {
            let [to, from] = [to, from].map(|end| End { start: end.row(plane, first), ..end });
            let rows = batch.min(rows - first);
            // SAFETY: by the caller, and the buffer holds a batch.
            unsafe {
                match (to.is_on_device, from.is_on_device) {
                    (true, true) => self.transfer(to, from, hsaDeviceToDevice, width, rows)?,
                    (true, false) => {
                        copy_on_host(packed, from, width, rows);
                        self.transfer(to, packed, hsaHostToDevice, width, rows)?;
                    }
                    (false, _) => {
                        self.transfer(packed, from, hsaDeviceToHost, width, rows)?;
                        copy_on_host(to, packed, width, rows);
                    }
                }
            }
        }
        Ok(true)
    }

    /// # Safety
    /// The GPU reaches both ends.
    unsafe fn transfer(
        &mut self,
        to: End,
        from: End,
        direction: hsa_amd_copy_direction_t,
        width: u64,
        rows: u64,
    ) -> Result<()> {
        let pitched = |end: End| {
            let (base, x) = (DeviceAddr(end.start.0 - end.start.0 % WORD), end.start.0 % WORD);
            (
                hsa_pitched_ptr_t { base: base.as_ptr(), pitch: end.pitch as usize, slice: 0 },
                hsa_dim3_t { x: x as u32, y: 0, z: 0 },
            )
        };
        let ((to, to_offset), (from, from_offset)) = (pitched(to), pitched(from));
        let (extent, gpu, none) =
            (hsa_dim3_t { x: width as u32, y: rows as u32, z: 1 }, self.agent.handle, std::ptr::null());
        // SAFETY: by the caller, and the copy ends before this returns.
        unsafe {
            call!(
                self.hsa,
                hsa_amd_memory_async_copy_rect(
                    &to,
                    &to_offset,
                    &from,
                    &from_offset,
                    &extent,
                    gpu,
                    direction,
                    0,
                    none,
                    self.done.arm()
                )
            )
        }?;
        self.done.finish();
        Ok(())
    }
}

/// # Safety
/// Both ends are host memory for that many rows.
unsafe fn copy_on_host(to: End, from: End, width: u64, rows: u64) {
    for row in 0..rows {
        let (to, from, width) = (to.row(0, row).as_ptr(), from.row(0, row).as_ptr(), width as usize);
        // SAFETY: by the caller.
        unsafe { HostTarget::new(to, width).fill_from(HostSource::new(from, width)) };
    }
}
