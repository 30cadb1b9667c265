//! The internal control variables (ICVs) that libgomp shares with a device.
//!
//! Each image has a copy of its own, but libgomp 13 to 16 die if a second image reports one. So
//! libgomp is given a single block that lives here, and this module keeps the copies equal to it.

use crate::abi::image::ImageId;
use crate::base::address::{DeviceAddr, HostSource, HostTarget, Span};
use crate::base::error::Result;
use crate::base::sync::{Mutex, lock};
use crate::driver::Copier;

/// Four ints. The first is the device number, which is all that GCC 12 has.
type Values = [u8; 16];

/// It must not move: its address stands for the block, and can be no device memory's.
#[derive(Default)]
pub struct Icvs {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` until libgomp has filled the block.
    values: Option<Values>,
    copies: Vec<(ImageId, Span)>,
    /// The copy of the last kernel that could have called `omp_set_num_teams` or the like.
    newest: Option<Span>,
}

impl Icvs {
    pub fn is_block(&self, address: DeviceAddr, len: usize) -> bool {
        address == self.address() && len <= size_of::<Values>()
    }

    /// Adds an image's copy. Returns the block's address if libgomp has yet to fill it.
    pub fn attach(&self, gpu: &impl Copier, image: ImageId, copy: Span) -> Result<Option<DeviceAddr>> {
        let mut state = lock(&self.state);
        state.copies.push((image, copy));
        match state.values {
            Some(values) => store(gpu, copy, &values).map(|()| None),
            None => Ok(Some(self.address())),
        }
    }

    pub fn detach(&self, image: ImageId) {
        let state = &mut *lock(&self.state);
        state.copies.retain(|&(owner, _)| owner != image);
        state.newest.take_if(|newest| state.copies.iter().all(|(_, copy)| copy != newest));
    }

    pub fn detach_all(&self) {
        let state = &mut *lock(&self.state);
        (state.copies, state.newest) = (Vec::new(), None);
    }

    #[inline]
    pub fn note_launch(&self, copy: Span) {
        // An image from GCC 12 has only the device number, which cannot change.
        if copy.len == size_of::<Values>() as u64 {
            lock(&self.state).newest = Some(copy);
        }
    }

    pub fn write(&self, gpu: &impl Copier, from: HostSource) -> Result<()> {
        let state = &mut *lock(&self.state);
        let values = state.values.get_or_insert_default();
        HostTarget::of(&mut values[..from.size()]).fill_from(from);
        state.copies.iter().try_for_each(|&(_, copy)| store(gpu, copy, values))
    }

    pub fn read(&self, gpu: &impl Copier, to: HostTarget) -> Result<()> {
        let state = &mut *lock(&self.state);
        let values = state.values.get_or_insert_default();
        if let Some(newest) = state.newest.take() {
            let before = *values;
            gpu.download(HostTarget::of(values), newest.start)?;
            let mut stale = state.copies.iter().filter(|&&(_, copy)| copy != newest && *values != before);
            stale.try_for_each(|&(_, copy)| store(gpu, copy, values))?;
        }
        let len = to.size();
        to.fill_from(HostSource::of(&values[..len]));
        Ok(())
    }

    fn address(&self) -> DeviceAddr {
        DeviceAddr::from_ptr((&raw const self.state).cast())
    }
}

fn store(gpu: &impl Copier, copy: Span, values: &Values) -> Result<()> {
    // SAFETY: the copy is a variable of an image's, in device memory.
    unsafe { gpu.upload(copy.start, HostSource::of(&values[..values.len().min(copy.len as usize)])) }
}
