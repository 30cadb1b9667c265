//! Explains the crash of host code that follows a device pointer.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use crate::findings::{Finding, Kind, Location};
use crate::{memory, run};

/// The handler's own frame and the kernel's trampoline come first.
const FAULTING_FRAME: usize = 2;

/// gfortran's and the sanitizers' handlers are there by now, and get every other fault.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

pub fn watch() {
    // SAFETY: the handler has the type that `SA_SIGINFO` asks for.
    PREVIOUS.get_or_init(|| unsafe {
        let (mut ours, mut previous) = (zeroed::<libc::sigaction>(), zeroed());
        ours.sa_sigaction = on_fault as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGSEGV, null(), &mut previous);
        ours.sa_flags |= previous.sa_flags & (libc::SA_ONSTACK | libc::SA_NODEFER);
        libc::sigaction(libc::SIGSEGV, &ours, null_mut());
        previous
    });
}

/// It allocates, which is safe enough: `malloc` never touches device memory, and the process ends here.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the arguments are the kernel's.
    let address = unsafe { (*info).si_addr() }.addr() as u64;
    let Some(copy) = memory::device_data_at(address) else {
        // SAFETY: as above.
        return unsafe { pass_on(signal, info, context) };
    };
    let mut frames = [null_mut(); 16];
    // SAFETY: the array has that many elements.
    let count = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) } as usize;
    // The first is not a return address, and the access may be one of `memcpy`'s.
    let code = frames[..count]
        .iter()
        .skip(FAULTING_FRAME)
        .enumerate()
        .map(|(at, it)| it.addr() + usize::from(at == 0));
    let places = Vec::from_iter(code.map(gompx_source::place));
    let is_own =
        |it: &&gompx_source::Place| it.file.is_some() && !it.object.to_string_lossy().contains("/libc.so");
    let place = places.iter().find(is_own).or(places.first()).cloned().unwrap_or_default();

    let message = format!("the host reads or writes device memory at {address:#x}");
    let finding = Finding::error(Kind::HostAccess, Location::from(place), message);
    finding.notes(copy.and_then(|it| it.origin_note())).report_always(
        "use a device pointer only in a region, or copy with omp_target_memcpy or acc_memcpy_from_device",
    );
    run::stop()
}

unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let previous = PREVIOUS.wait();
    // SAFETY: a handler without `SA_SIGINFO` ignores the further arguments.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, previous, null_mut());
                // A fault comes again by itself, but a signal that was sent does not.
                if (*info).si_code <= 0 {
                    libc::raise(signal);
                }
            }
            handler => transmute::<usize, extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(handler)(
                signal, info, context,
            ),
        }
    }
}
