//! Opens the plugins before libgomp does, to honour `LIBGOMP_PLUGIN_PATH` and to learn whose they are.

use std::env;
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use gompx_common::abi::vendor::Vendor;
use gompx_common::base::{log, settings};
use gompx_common::debug;
use gompx_common::link::PluginLink;

use crate::get_or_race;

/// Our plugins; or none, if libgomp would also get someone else's, which would not know that its
/// devices must meet a `requires` that libgomp is no longer told of.
pub fn in_use() -> &'static [&'static PluginLink] {
    static IN_USE: OnceLock<Vec<&PluginLink>> = OnceLock::new();
    get_or_race(&IN_USE, || {
        let opened = Vec::from_iter(Vendor::ALL.into_iter().filter(|vendor| open(vendor)));
        opened.into_iter().map(PluginLink::find).collect::<Option<_>>().unwrap_or_else(|| {
            debug!("the companion only forwards calls, because the plugins are not those that it knows");
            Vec::new()
        })
    })
    .as_slice()
}

/// libgomp asks for the bare name later, and the loader then matches the soname of what is open.
fn open(vendor: &Vendor) -> bool {
    let path = settings::text(c"LIBGOMP_PLUGIN_PATH").unwrap_or_default();
    let directories = path.split(':').map(str::trim).filter(|directory| !directory.is_empty());
    let mut files = directories.map(|directory| std::path::Path::new(directory).join(vendor.plugin_file()));
    let named =
        files.find(|file| file.exists()).and_then(|file| CString::new(file.into_os_string().into_vec()).ok());
    // SAFETY: the name is a C string, and libgomp would run the same initialisers.
    let opens = |name: &CStr| !unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) }.is_null();
    if let Some(named) = named {
        if opens(&named) {
            return true;
        }
        // SAFETY: a failed `dlopen` leaves a message.
        let cause = unsafe { CStr::from_ptr(libc::dlerror()) };
        log::warning(format_args!("LIBGOMP_PLUGIN_PATH: {}", cause.to_string_lossy()));
    }
    opens(vendor.plugin)
}

// A program without images can ask for devices, too, and would then pass through nothing here.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = open_if_the_user_has_chosen;

extern "C" fn open_if_the_user_has_chosen() {
    if env::var_os("LIBGOMP_PLUGIN_PATH").is_some() {
        in_use();
    }
}
