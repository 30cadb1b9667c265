//! Opens the plugins before libgomp does, to honour `LIBGOMP_PLUGIN_PATH` and to learn whose they are.

use std::env;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;

use gompx_common::link::{PLUGINS, PluginLink};
use gompx_common::{debug, log, settings};

use crate::libgomp;

/// Our plugins; or none, if libgomp would also get someone else's, which would not know that its
/// devices must meet a `requires` that libgomp is no longer told of.
pub fn in_use() -> &'static [&'static PluginLink] {
    static IN_USE: LazyLock<Vec<&PluginLink>> = LazyLock::new(|| {
        let ours = OPENED.iter().map(|&soname| PluginLink::find(soname)).collect::<Option<Vec<_>>>();
        ours.filter(|_| libgomp::release() > 0).unwrap_or_else(|| {
            debug!("the companion only forwards calls, because the plugins or libgomp are not those that it knows");
            Vec::new()
        })
    });
    &IN_USE
}

static OPENED: LazyLock<Vec<&CStr>> =
    LazyLock::new(|| PLUGINS.into_iter().filter(|&soname| open(soname)).collect());

/// libgomp asks for the bare name later, and the loader then matches the soname of what is open.
fn open(soname: &CStr) -> bool {
    let path = settings::text(c"LIBGOMP_PLUGIN_PATH").unwrap_or_default();
    let directories = path.split(':').map(str::trim).filter(|directory| !directory.is_empty());
    let file = directories
        .map(|directory| std::path::Path::new(directory).join(&*soname.to_string_lossy()))
        .find(|file| file.exists());
    let named = file.and_then(|file| CString::new(file.into_os_string().into_vec()).ok());
    // SAFETY: the name is a C string, and libgomp would run the same initialisers.
    let handle = unsafe { libc::dlopen(named.as_deref().unwrap_or(soname).as_ptr(), libc::RTLD_LAZY) };
    if handle.is_null() && named.is_some() {
        // SAFETY: a failed `dlopen` leaves a message.
        let cause = unsafe { CStr::from_ptr(libc::dlerror()) };
        log::warning(format_args!("LIBGOMP_PLUGIN_PATH: {}", cause.to_string_lossy()));
        // SAFETY: as above.
        return !unsafe { libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY) }.is_null();
    }
    !handle.is_null()
}

// A program without images can ask for devices, too, and would then pass through nothing here.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = open_if_the_user_has_chosen;

extern "C" fn open_if_the_user_has_chosen() {
    if env::var_os("LIBGOMP_PLUGIN_PATH").is_some() {
        LazyLock::force(&OPENED);
    }
}
