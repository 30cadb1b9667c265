//! The life of a device, which a program may open and close any number of times.
//!
//! ```text
//! Closed → Opening → Open → Closing → Closed
//!                     ↓                 ↑
//!                   Stopped ────────────┘
//! ```

use std::ops::Deref;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::sync::{Condvar, Mutex, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Closed,
    /// The driver is at work, and no lock is held meanwhile.
    Opening,
    Open,
    /// A kernel has failed or called `exit`, so no more device code may run.
    Stopped,
    /// The calls in progress are given a while to end, and no other may begin.
    Closing,
}

pub struct Lifecycle<T> {
    current: Mutex<Current<T>>,
    has_no_calls: Condvar,
}

struct Current<T> {
    state: State,
    /// `None` while it is closed or opening.
    device: Option<Arc<T>>,
    /// Those in progress on that device.
    calls: usize,
}

/// Keeps the device from being taken apart. It is no lock: its holder may wait, or call the program.
pub struct Call<T: 'static> {
    // Dropped first, so that whoever closes the device finds no other owner.
    device: Arc<T>,
    _counted: Counted<T>,
}

struct Counted<T: 'static> {
    life: &'static Lifecycle<T>,
    /// The device's address.
    id: usize,
}

impl<T> Lifecycle<T> {
    pub fn new() -> Self {
        Self {
            current: Mutex::new(Current { state: State::Closed, device: None, calls: 0 }),
            has_no_calls: Condvar::new(),
        }
    }

    pub fn state(&self) -> State {
        lock(&self.current).state
    }

    /// To a device from an earlier opening, it is closed.
    pub fn state_of(&self, device: &T) -> State {
        let current = lock(&self.current);
        if current.is(id(device)) { current.state } else { State::Closed }
    }

    /// Does nothing unless it is closed.
    pub fn open(&self, create: impl FnOnce() -> Result<T>) -> Result<()> {
        match &mut lock(&self.current).state {
            state @ State::Closed => *state = State::Opening,
            _ => return Ok(()),
        }
        let created = create().inspect_err(|_| lock(&self.current).state = State::Closed)?;
        self.install(created);
        Ok(())
    }

    /// Opens it as `device`. One that was there before is left to the driver, since its handles are dead.
    pub fn install(&self, device: impl Into<Arc<T>>) {
        let new = Current { state: State::Open, device: Some(device.into()), calls: 0 };
        std::mem::forget(std::mem::replace(&mut *lock(&self.current), new));
    }

    #[inline]
    pub fn begin_call(&'static self) -> Result<Call<T>> {
        let current = &mut *lock(&self.current);
        let (State::Open | State::Stopped, Some(device)) = (current.state, &current.device) else {
            return Err(Error::NotOpen);
        };
        current.calls += 1;
        Ok(Call { device: device.clone(), _counted: Counted { life: self, id: id(&**device) } })
    }

    pub fn stop(&self, device: &T) {
        let mut current = lock(&self.current);
        if current.is(id(device)) {
            current.state = State::Stopped;
            self.has_no_calls.notify_all();
        }
    }

    /// Has `take_apart` give the device's resources back, unless it has stopped, or is still in a call
    /// after `grace`: the caller may be `exit` in a signal handler, on the very thread of that call.
    /// Such a device is left to the driver. Either way it is closed afterwards.
    pub fn close(&self, grace: Duration, take_apart: impl FnOnce(&T) -> Result<bool>) -> Result<Option<T>> {
        let mut current = lock(&self.current);
        if current.state == State::Open {
            current.state = State::Closing;
            let is_busy = |current: &mut Current<T>| current.state == State::Closing && current.calls > 0;
            current = self
                .has_no_calls
                .wait_timeout_while(current, grace, is_busy)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        let idle = current.device.clone().filter(|_| current.state == State::Closing && current.calls == 0);
        drop(current);
        let is_empty = idle.map_or(Ok(false), |device| take_apart(&device));
        let closed = Current { state: State::Closed, device: None, calls: 0 };
        let device = std::mem::replace(&mut *lock(&self.current), closed).device;
        if matches!(is_empty, Ok(true)) {
            return Ok(device.and_then(Arc::into_inner));
        }
        std::mem::forget(device);
        is_empty.map(|_| None)
    }
}

impl<T> Current<T> {
    #[inline]
    fn is(&self, wanted: usize) -> bool {
        self.device.as_deref().map(id) == Some(wanted)
    }
}

fn id<T>(device: &T) -> usize {
    std::ptr::from_ref(device).addr()
}

impl<T> Deref for Call<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        &self.device
    }
}

impl<T> Drop for Counted<T> {
    #[inline]
    fn drop(&mut self) {
        let mut current = lock(&self.life.current);
        if current.is(self.id) {
            current.calls -= 1;
            if current.state == State::Closing {
                self.life.has_no_calls.notify_all();
            }
        }
    }
}

#[cfg(all(test, not(feature = "model")))]
mod tests {
    use super::*;

    fn opened(device: u32) -> &'static Lifecycle<u32> {
        let life = Box::leak(Box::new(Lifecycle::new()));
        life.open(|| Ok(device)).unwrap();
        life
    }

    #[test]
    fn closing_waits_for_a_call_and_refuses_new_ones() {
        let life = opened(1);
        let call = life.begin_call().unwrap();
        let closing = std::thread::spawn(|| life.close(Duration::MAX, |_| Ok(true)).unwrap());
        while life.state() != State::Closing {
            std::thread::yield_now();
        }
        assert!(life.begin_call().is_err());
        drop(call);
        assert_eq!((closing.join().unwrap(), life.state()), (Some(1), State::Closed));
    }

    #[test]
    fn a_busy_or_stopped_device_is_left_alone_and_the_next_one_is_new() {
        let (life, untouched) = (opened(1), |_: &u32| panic!("it was taken apart"));
        let old = life.begin_call().unwrap();
        assert_eq!(life.close(Duration::ZERO, untouched).unwrap(), None);
        life.open(|| Ok(2)).unwrap();
        life.stop(&old);
        assert_eq!((life.state_of(&old), life.state()), (State::Closed, State::Open));
        drop(old);
        let new = life.begin_call().unwrap();
        life.stop(&new);
        assert_eq!((**new, life.close(Duration::MAX, untouched).unwrap()), (2, None));
    }
}
