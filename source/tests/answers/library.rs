//! Builds a test program as a library, runs it in this process, and asks about each of its constructs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::slice;
use std::sync::{Mutex, PoisonError};

use gompx_source::{Frame, Place, name, name_of_item, object_at, place, place_of_function};
use tempfile::TempDir;

/// The map kinds that GCC adds to an item, for its pointer, descriptor or structure.
const AUXILIARY_KINDS: [u8; 12] = [4, 5, 12, 13, 14, 0x1c, 0x1d, 0x1e, 0x50, 0x51, 0x53, 0x56];

#[derive(Debug, PartialEq)]
pub struct Construct {
    pub place: Place,
    pub region: Option<Place>,
    pub items: Vec<Item>,
}

#[derive(Debug, PartialEq)]
pub struct Item {
    pub section: Option<String>,
    pub object_size: Option<usize>,
}

pub struct Library {
    pub directory: TempDir,
    pub path: PathBuf,
}

impl Library {
    /// The system's compiler links it, since a toolchain may have a newer C library than this process.
    pub fn build(compiler: impl AsRef<Path>, source: &str, flags: &str) -> Self {
        let directory = TempDir::new().unwrap();
        let library = Self { path: directory.path().join("libtest.so"), directory };
        let mut compile = Command::new(compiler.as_ref());
        compile.args(["-c", "-fPIC", "-fopenmp", "-fopenacc", "-foffload=disable"]).args(flags.split(' '));
        compile.args(source.ends_with(".f90").then(|| format!("-J{}", library.directory.path().display())));
        succeed(
            compile.arg(format!("tests/programs/{source}")).arg("-o").arg(library.path.with_extension("o")),
        );
        let cpp = if source.ends_with(".cpp") { "-l:libstdc++.so.6" } else { "" };
        let runtime = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs/runtime.c");
        succeed(library.command(&format!("cc -w -shared -fPIC -o libtest.so libtest.o {cpp}")).arg(runtime));
        library
    }

    pub fn change(&self, line: &str) {
        succeed(&mut self.command(line));
    }

    pub fn run(&self) -> Vec<Construct> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _running = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the test programs and `runtime.c` define these two symbols with these types.
        unsafe {
            let library = libloading::Library::new(&self.path).unwrap();
            **library.get::<*mut *const ()>("observe").unwrap() = observe as *const ();
            library.get::<extern "C" fn()>("run").unwrap()();
        }
        std::mem::take(&mut SEEN.lock().unwrap())
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.directory);
        command
    }
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
}

static SEEN: Mutex<Vec<Construct>> = Mutex::new(Vec::new());

unsafe extern "C" fn observe(
    return_address: usize,
    region: usize,
    count: usize,
    addresses: *const usize,
    sizes: *const usize,
    kinds: *const u16,
) {
    // SAFETY: GCC passes three arrays of this length.
    let (addresses, sizes, kinds) = unsafe {
        (
            slice::from_raw_parts(addresses, count),
            slice::from_raw_parts(sizes, count),
            slice::from_raw_parts(kinds, count),
        )
    };
    let frame = Frame::of_call(return_address).expect("the call is on this stack");
    let items = (0..count).filter(|&at| !AUXILIARY_KINDS.contains(&(kinds[at] as u8))).map(|at| {
        let range = addresses[at]..addresses[at] + sizes[at];
        let object_size = object_at(frame, range.start).map(|(extent, _)| extent.len());
        let section = name(frame, range.clone())
            .or_else(|| name_of_item(region, at))
            .map(|it| if range.is_empty() { it.to_string() } else { it.section(range) });
        Item { section, object_size }
    });
    let region = (region != 0).then(|| place_of_function(region));
    let construct = Construct { place: place(return_address), region, items: items.collect() };
    SEEN.lock().unwrap().push(construct);
}
