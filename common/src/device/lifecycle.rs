//! The life of a device, which a program may open and close any number of times.
//!
//! ```text
//! Closed → Opening → Open → Closing → Closed
//!                     ↓                 ↑
//!                   Stopped ────────────┘
//! ```

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::sync::{Condvar, Mutex, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Open,
    /// A kernel has failed or called `exit`, so no more device code may run.
    Stopped,
    /// The calls in progress are given a while to end, and no other may begin.
    Closing,
    Closed,
    /// The driver is at work, and no lock is held meanwhile.
    Opening,
}

/// A region makes five calls, so beginning and ending one takes no lock.
pub struct Lifecycle<T: 'static> {
    /// Null before the first opening.
    current: AtomicPtr<Life<T>>,
    /// Held for each change of state.
    changes: Mutex<()>,
    has_no_calls: Condvar,
}

/// A device from one opening to its closing. A call may outlast that, so none of these is ever freed.
struct Life<T: 'static> {
    owner: &'static Lifecycle<T>,
    state: AtomicU8,
    /// Each is counted before it reads the state, and `close` reads this after it has changed the state.
    calls: AtomicUsize,
    /// Taken only once it is closed and has no calls.
    device: UnsafeCell<Option<Arc<T>>>,
    /// The device's address.
    id: usize,
    /// So that a leak checker finds them all.
    _earlier: Option<&'static Self>,
}

// SAFETY: the cell is written only while nobody can read it.
unsafe impl<T: Send + Sync> Sync for Life<T> {}

/// Keeps the device from being taken apart. It is no lock: its holder may wait, or call the program.
pub struct Call<T: 'static>(&'static Life<T>);

impl<T: Send + Sync> Lifecycle<T> {
    pub fn new() -> Self {
        Self { current: AtomicPtr::default(), changes: Mutex::default(), has_no_calls: Condvar::new() }
    }

    pub fn state(&self) -> State {
        self.life().map_or(State::Closed, Life::state)
    }

    /// To a device from an earlier opening, it is closed.
    pub fn state_of(&self, device: &T) -> State {
        self.life_of(device).map_or(State::Closed, Life::state)
    }

    /// Does nothing unless it is closed.
    pub fn open(&'static self, create: impl FnOnce() -> Result<T>) -> Result<()> {
        let changing = lock(&self.changes);
        if self.state() != State::Closed {
            return Ok(());
        }
        let opening = self.begin_life(State::Opening, None);
        drop(changing);
        self.install(create().inspect_err(|_| opening.set(State::Closed))?);
        Ok(())
    }

    /// Opens it as `device`. One that was there before is left to the driver, since its handles are dead.
    pub fn install(&'static self, device: impl Into<Arc<T>>) {
        let _changing = lock(&self.changes);
        self.begin_life(State::Open, Some(device.into()));
    }

    #[inline(always)]
    pub fn begin_call(&self) -> Result<Call<T>> {
        let Some(life) = self.life() else { return Err(Error::NotOpen) };
        life.calls.fetch_add(1, SeqCst);
        let call = Call(life);
        if life.state.load(SeqCst) <= State::Stopped as u8 { Ok(call) } else { Err(Error::NotOpen) }
    }

    pub fn stop(&self, device: &T) {
        let _changing = lock(&self.changes);
        if let Some(life) = self.life_of(device).filter(|life| life.state() != State::Closed) {
            life.set(State::Stopped);
            self.has_no_calls.notify_all();
        }
    }

    /// Has `take_apart` give the device's resources back, unless it has stopped, or is still in a call
    /// after `grace`: the caller may be `exit` in a signal handler, on the very thread of that call.
    /// Such a device is left to the driver. Either way it is closed afterwards.
    pub fn close(&self, grace: Duration, take_apart: impl FnOnce(&T) -> Result<bool>) -> Result<Option<T>> {
        let changing = lock(&self.changes);
        let Some(life) = self.life() else { return Ok(None) };
        if life.state() == State::Open {
            life.set(State::Closing);
        }
        let is_busy = |_: &mut ()| life.state() == State::Closing && life.calls.load(SeqCst) > 0;
        let (changing, waited) = self
            .has_no_calls
            .wait_timeout_while(changing, grace, is_busy)
            .unwrap_or_else(PoisonError::into_inner);
        // SAFETY: it is closing, so it has been open.
        let idle =
            (life.state() == State::Closing && !waited.timed_out()).then(|| unsafe { life.device() }.clone());
        drop(changing);
        let is_empty = idle.map_or(Ok(false), |device| take_apart(&device));

        let _changing = lock(&self.changes);
        let had_stopped = life.state() == State::Stopped;
        life.set(State::Closed);
        // SAFETY: no call was left, and none has begun since, which only a stopped device would allow.
        let take = || unsafe { (*life.device.get()).take() }.and_then(Arc::into_inner);
        Ok((is_empty? && !had_stopped).then(take).flatten())
    }

    #[inline(always)]
    fn life(&self) -> Option<&'static Life<T>> {
        // SAFETY: the pointer is null or a leaked box.
        unsafe { self.current.load(SeqCst).as_ref() }
    }

    fn life_of(&self, device: &T) -> Option<&'static Life<T>> {
        self.life().filter(|life| life.id == ptr::from_ref(device).addr())
    }

    fn begin_life(&'static self, state: State, device: Option<Arc<T>>) -> &'static Life<T> {
        let life = Box::leak(Box::new(Life {
            owner: self,
            state: AtomicU8::new(state as u8),
            calls: AtomicUsize::new(0),
            id: device.as_ref().map_or(0, |device| Arc::as_ptr(device).addr()),
            device: UnsafeCell::new(device),
            _earlier: self.life(),
        }));
        let life = &*life;
        self.current.store(ptr::from_ref(life).cast_mut(), SeqCst);
        life
    }
}

impl<T> Life<T> {
    fn state(&self) -> State {
        use State::*;
        [Open, Stopped, Closing, Closed, Opening][usize::from(self.state.load(SeqCst))]
    }

    fn set(&self, state: State) {
        self.state.store(state as u8, SeqCst);
    }

    /// # Safety
    /// It has been open, and is not closed before the result's last use.
    #[inline(always)]
    unsafe fn device(&self) -> &Arc<T> {
        // SAFETY: by the caller.
        unsafe { (*self.device.get()).as_ref().unwrap_unchecked() }
    }

    #[cold]
    fn wake_the_closer(&self) {
        let _changing = lock(&self.owner.changes);
        self.owner.has_no_calls.notify_all();
    }
}

impl<T> Deref for Call<T> {
    type Target = Arc<T>;

    #[inline(always)]
    fn deref(&self) -> &Arc<T> {
        // SAFETY: it was open when the call began, and a device that has calls stays in place.
        unsafe { self.0.device() }
    }
}

impl<T> Drop for Call<T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.calls.fetch_sub(1, SeqCst);
        if self.0.state.load(SeqCst) == State::Closing as u8 {
            self.0.wake_the_closer();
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
