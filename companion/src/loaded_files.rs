//! Tells `gompx doctor --run` which files the process has really loaded.

use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gompx_common::abi::program::LoadedObject;
use gompx_common::base::settings;
use gompx_common::link::LOADED_FILES;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = record;

/// Called for each image too, since its library may be closed, or the process killed, before the exit.
pub extern "C" fn record() {
    let Some(directory) = settings::path(LOADED_FILES) else { return };
    let objects = LoadedObject::all();
    let list = Vec::from_iter(objects.iter().flat_map(|object| [object.path.as_os_str().as_bytes(), b"\0"]))
        .concat();
    let path = Path::new(&directory).join(std::process::id().to_string());
    // A process that outlives the doctor has nobody to tell.
    let _ = File::options().append(true).create(true).open(path).and_then(|mut file| file.write_all(&list));
}
