//! What the dynamic loader would do with a file.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gompx_cli::executable::{self, Executable};
use gompx_common::abi::vendor::Vendor;

use crate::environment::Environment;

/// A program's loader, and the directories that the program has it search.
#[derive(Clone, Default)]
pub struct Loader {
    /// Only if it is another than gompx's, as in a program that brings its own C library.
    foreign: Option<PathBuf>,
    /// `DT_RPATH`, which holds for all that the process opens, and wins over `LD_LIBRARY_PATH`.
    pub run_path: Vec<PathBuf>,
}

/// What a file starts with.
#[derive(Default)]
pub struct Libraries {
    pub found: Vec<PathBuf>,
    pub missing: Vec<String>,
    pub missing_versions: Vec<MissingVersion>,
}

pub struct MissingVersion {
    pub library: PathBuf,
    pub version: String,
    pub needed_by: String,
}

impl Loader {
    /// `path` is canonical, since `$ORIGIN` is the directory of the file, and not of a link to it.
    pub fn of(path: &Path, file: &Executable) -> Self {
        // Only glibc's loaders list a program's libraries in place of running it.
        let is_usable = |its: &PathBuf| {
            its.exists() && its.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-linux"))
        };
        let Some(its) = executable::interpreter(path).filter(is_usable) else { return Self::default() };
        let origin = path.parent().unwrap_or(path).to_string_lossy();
        let run_path =
            file.run_path().unwrap_or_default().replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
        let is_other = its.canonicalize().is_ok_and(|its| own().is_ok_and(|own| own != its));
        Self {
            foreign: is_other.then_some(its),
            run_path: run_path.split(':').filter(|entry| !entry.is_empty()).map(PathBuf::from).collect(),
        }
    }

    /// Has the loader find a file's libraries by all of its rules, as `ldd` does. None of their code runs.
    /// `opened` is a library that the program is taken to open.
    pub fn libraries(
        &self,
        file: &Path,
        opened: Option<&Path>,
        environment: &Environment,
    ) -> Result<Libraries> {
        let mut command = Command::new(self.foreign.clone().map_or_else(own, Ok)?);
        environment.apply(&mut command).arg(file).env("LD_TRACE_LOADED_OBJECTS", "1").env("LC_ALL", "C");
        if let Some(opened) = opened {
            let earlier = environment.get("LD_PRELOAD").unwrap_or_default();
            command.env("LD_PRELOAD", [&*earlier, opened.as_os_str()].join(OsStr::new(":")));
        }
        let output = command.output().context("its loader does not start")?;
        let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        ensure!(output.status.success(), "{}", text.lines().next().unwrap_or("the loader crashed").trim());
        Ok(Libraries::parse(&text))
    }

    /// A command for gompx itself, in which a plugin gets the driver and the C library that it would in the program.
    pub fn command_like_the_program(
        &self,
        libraries: &Libraries,
        environment: &Environment,
    ) -> Result<Command> {
        let mut command = Command::new(self.foreign.clone().map_or_else(env::current_exe, Ok)?);
        command.args(self.foreign.is_some().then(env::current_exe).transpose()?);
        // Whatever path has led the program to these, a later `dlopen` finds them loaded.
        let decides = |name: &OsStr| {
            Vendor::ALL.iter().any(|vendor| name.as_bytes().starts_with(vendor.driver_file().as_bytes()))
                || self.foreign.is_some() && name == "libc.so.6"
        };
        let linked = libraries.found.iter().filter(|library| library.file_name().is_some_and(decides));
        let library_path = environment.get("LD_LIBRARY_PATH");
        let directories = (self.run_path.iter().cloned())
            .chain(library_path.iter().flat_map(env::split_paths))
            .chain(linked.filter_map(|library| Some(library.parent()?.into())));
        environment.apply(&mut command).env("LD_LIBRARY_PATH", env::join_paths(directories)?);
        Ok(command)
    }
}

fn own() -> Result<PathBuf> {
    Ok(executable::interpreter(&env::current_exe()?).context("gompx has no loader")?.canonicalize()?)
}

impl Libraries {
    fn parse(listing: &str) -> Self {
        let mut libraries = Self::default();
        for line in listing.lines().map(str::trim) {
            if let Some(library) = line.strip_suffix(" => not found") {
                libraries.missing.push(library.into());
            } else if let Some(missing) = MissingVersion::parse(line) {
                libraries.missing_versions.push(missing);
            } else if let Some((library, _address)) = line.rsplit_once(" (0x") {
                libraries.found.push(library.split_once(" => ").map_or(library, |(_, path)| path).into());
            }
        }
        libraries
    }
}

impl MissingVersion {
    fn parse(line: &str) -> Option<Self> {
        let (files, rest) = line.split_once(": version `")?;
        let (version, needed_by) = rest.split_once("' not found (required by ")?;
        Some(Self {
            library: files.rsplit(": ").next()?.into(),
            version: version.into(),
            needed_by: needed_by.strip_suffix(')')?.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_version_is_charged_to_the_library_that_lacks_it() {
        let libraries = Libraries::parse(
            "./a: /lib/libc.so.6: version `GLIBC_2.38' not found (required by /new/libgomp.so.1)\n\
             \tlibgomp.so.1 => /new/libgomp.so.1 (0x1000)\n\tlibx.so => not found\n\t/lib/ld.so (0x2000)\n",
        );
        let [MissingVersion { library, version, needed_by }] = &libraries.missing_versions[..] else {
            panic!()
        };
        assert_eq!(
            [library.to_str().unwrap(), version, needed_by],
            ["/lib/libc.so.6", "GLIBC_2.38", "/new/libgomp.so.1"]
        );
        assert_eq!(libraries.found, ["/new/libgomp.so.1", "/lib/ld.so"].map(PathBuf::from));
        assert_eq!(libraries.missing, ["libx.so"]);
    }
}
