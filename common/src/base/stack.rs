//! Which host addresses are on a stack, and so may be gone by the time deferred work runs.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

/// How deep the main thread's stack is taken to be under `ulimit -s unlimited`. The kernel then maps
/// nothing else within terabytes of it.
const DEEPEST: usize = 64 << 30;

thread_local! {
    /// The main thread's stack and this thread's, from the first question.
    static STACKS: Cell<Option<[(usize, usize); 2]>> = const { Cell::new(None) };
}

/// Whether `address` is on this thread's stack or on the main thread's, whose variables other
/// threads commonly share.
pub fn holds(address: usize) -> bool {
    let stacks = STACKS.get().unwrap_or_else(|| {
        let main = of_main_thread();
        let own = if main.contains(&(&raw const main).addr()) { 0..0 } else { of_this_thread() };
        let stacks = [main, own].map(|stack| (stack.start, stack.end));
        STACKS.set(Some(stacks));
        stacks
    });
    stacks.into_iter().any(|(start, end)| (start..end).contains(&address))
}

fn of_main_thread() -> Range<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to a local. The kernel puts those random bytes above the first frame.
    let top = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        libc::getauxval(libc::AT_RANDOM) as usize
    };
    top.saturating_sub((limit.rlim_cur as usize).min(DEEPEST))..top
}

/// All of memory, if the C library cannot tell.
fn of_this_thread() -> Range<usize> {
    let (mut attributes, mut start, mut len) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return 0..usize::MAX;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut len);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    start.addr()..start.addr() + len
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn locals_are_on_a_stack_and_nothing_else_is() {
        static STATIC: u8 = 0;
        let (local, boxed) = (0_u8, Box::new(0_u8));
        let places = [&local, &*boxed, &STATIC].map(|place| holds(ptr::from_ref(place).addr()));
        assert_eq!(places, [true, false, false]);
    }
}
