//! Installed trees and packages, and `gompx env`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use gompx_testsuite::{Build, path};

use crate::scratch;

/// Standard output, and then standard error.
#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}:\n{text}");
    text
}

#[track_caller]
fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{command:?} succeeded");
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// With target/dist as it is.
fn make(target: &str, variables: &[(&str, &Path)]) -> Command {
    let mut make = Command::new("make");
    make.env_remove("MAKEFLAGS").arg("-sC").arg(path("")).args(["--assume-old=dist", target]);
    make.args(variables.iter().map(|(name, value)| format!("{name}={}", value.display())));
    make
}

fn files(tree: &Path) -> Vec<String> {
    output(Command::new("find").arg(tree).args(["!", "-type", "d", "-printf", "%P\n"]))
        .lines()
        .map(String::from)
        .collect()
}

fn plain(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
    command
}

/// Runs a program with the tree's own files, and loads a software GPU only when that is asked for.
fn check_tree(prefix: &Path) {
    let (gompx, libraries) = (prefix.join("bin/gompx"), prefix.canonicalize().unwrap().join("lib/gompx"));
    for build in Build::for_target("nvptx").take(1) {
        let program = build.program("special/where.c").path;
        let run = |options: &[&str]| {
            // A variable that is left over from an earlier run must not be enough.
            output(
                plain(&gompx)
                    .env("LD_DEBUG", "files")
                    .env("GOMPX_SIM", "h100")
                    .arg("run")
                    .args(options)
                    .arg(&program),
            )
        };
        let loaded = |library: &str| format!("calling init: {}", libraries.join(library).display());
        let simulated = run(&["--sim", "nvidia-discrete", "--report"]);
        assert!(simulated.starts_with("0 nvptx\n1 host\n") && simulated.contains("main #0"), "{simulated}");
        assert!(
            simulated.contains(&loaded("libgomp-plugin-nvptx.so.1")) && simulated.contains(&loaded("sim/"))
        );
        let real = run(&[]);
        assert!(real.contains(&loaded("libgomp-plugin-nvptx.so.1")) && !real.contains("/sim/"), "{real}");
    }
    let is_driver = |file: &String| file.contains("libcuda") || file.contains("libhsa");
    assert!(files(prefix).into_iter().filter(is_driver).all(|file| file.starts_with("lib/gompx/sim/")));
}

#[test]
fn an_installed_tree_can_be_moved_and_removed() {
    let directory = scratch();
    let (staged, moved) = (directory.path().join("stage/opt/gompx"), directory.path().join("it's moved"));
    fs::create_dir_all(staged.join("bin")).unwrap();
    fs::write(staged.join("bin/other"), "").unwrap();
    let variables = [("DESTDIR", &*directory.path().join("stage")), ("PREFIX", Path::new("/opt/gompx"))];
    // The second replaces the first.
    output(&mut make("install", &variables));
    output(&mut make("install", &variables));
    fs::rename(staged, &moved).unwrap();

    let installed = files(&moved);
    for file in [
        "include/gompx.h",
        "lib/pkgconfig/gompx.pc",
        "share/bash-completion/completions/gompx",
        "share/doc/gompx/LICENSE-MIT",
        "share/doc/gompx/docs/getting-started.md",
        "share/doc/gompx/docs/reference/output.md",
        "share/man/man1/gompx.1",
        concat!("share/modulefiles/gompx/", env!("CARGO_PKG_VERSION")),
    ] {
        assert!(installed.iter().any(|it| it == file), "{file} is not among {installed:?}");
    }
    assert!(fs::read_to_string(moved.join("share/man/man1/gompx-run.1")).unwrap().contains(r"\-\-sim"));
    check_tree(&moved);

    output(&mut make("uninstall", &[("PREFIX", &moved)]));
    assert_eq!(files(&moved), ["bin/other"]);
    assert!(failure(&mut make("uninstall", &[("PREFIX", &moved)])).contains("has put nothing in"));
}

#[test]
fn other_users_can_use_a_tree_whatever_the_installers_umask() {
    let directory = scratch();
    let prefix = directory.path().join("prefix");
    let mut install = make("install", &[("PREFIX", &prefix)]);
    // SAFETY: the call is async-signal-safe.
    output(unsafe { install.pre_exec(|| Ok(_ = libc::umask(0o077))) });
    assert_eq!(output(Command::new("find").arg(&prefix).args(["!", "-perm", "-o=r"])), "");
    assert_eq!(output(Command::new("find").arg(&prefix).args(["-perm", "-u=x", "!", "-perm", "-o=x"])), "");
}

#[test]
fn bash_completes_commands_and_options() {
    let directory = scratch();
    output(plain(path("target/dist/bin/gompx")).arg("write-manuals").arg(directory.path()));
    let complete = |words: &str| {
        let script = format!(
            r#"source "$1"; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _gompx gompx "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        output(
            plain("bash")
                .args(["-c", &script, "bash"])
                .arg(directory.path().join("bash-completion/completions/gompx")),
        )
    };
    assert_eq!(["gompx doc", "gompx run --tra", "gompx ask"].map(complete), ["doctor\n", "--trace\n", "\n"]);
}

#[test]
#[ignore = "needs dpkg"]
fn the_deb_stays_out_of_the_loaders_way() {
    let directory = scratch();
    let package = output(Command::new(path("packaging/deb")).arg(path("target/dist")).arg(directory.path()));
    let (package, root) = (package.lines().next().unwrap(), directory.path().join("root"));
    output(Command::new("dpkg-deb").args(["--extract", package]).arg(&root));
    let libraries = Vec::from_iter(files(&root).into_iter().filter(|file| file.contains(".so")));
    assert!(
        !libraries.is_empty() && libraries.iter().all(|file| file.starts_with("usr/lib/gompx/")),
        "{libraries:?}"
    );
    // No script or trigger could divert GCC's plugins or change the loader's path.
    output(Command::new("dpkg-deb").args(["--control", package]).arg(directory.path().join("control")));
    assert_eq!(files(&directory.path().join("control")), ["control"]);
    assert!(
        fs::read_to_string(root.join("usr/share/doc/gompx/THIRD-PARTY")).unwrap().contains("======== clap v")
    );
    check_tree(&root.join("usr"));
}

#[test]
fn a_tarball_that_needs_too_new_a_glibc_is_refused() {
    let directory = scratch();
    let refusal = failure(
        Command::new(path("packaging/tarball")).arg(path("target/dist")).arg(directory.path()).arg("2.9"),
    );
    assert!(refusal.contains("needs GLIBC_2.") && files(directory.path()).is_empty(), "{refusal}");
}

#[test]
fn exports_set_a_shell_up_as_run_does() {
    for build in Build::for_target("nvptx").take(1) {
        let script = r#"eval "$("$1" env --sim nvidia-discrete --report)"; "$2""#;
        let mut shell = plain("sh");
        shell
            .args(["-c", script, "sh"])
            .arg(path("target/dist/bin/gompx"))
            .arg(build.program("special/where.c").path);
        let text = output(&mut shell);
        assert!(
            text.starts_with("0 nvptx\n1 host\n") && text.matches("gompx report for").count() == 1,
            "{text}"
        );
    }
}

#[test]
fn users_text_stays_text_in_the_exports() {
    let directory = scratch();
    let inherited = OsStr::from_bytes(b"/a'b/$(touch x)/`touch y`/\\\"\n\xff");
    let script = r#"for twice in 1 2; do eval "$("$1" env --trace "/$2")"; done; printf '%s\n' "$LD_LIBRARY_PATH" "$GOMPX_TRACE""#;
    let mut shell = plain("sh");
    shell.args(["-c", script, "sh"]).arg(path("target/dist/bin/gompx")).arg("'; touch z; '%p");
    let printed = shell.env("LD_LIBRARY_PATH", inherited).current_dir(&directory).output().unwrap().stdout;
    let plugins = path("target/dist/lib/gompx").canonicalize().unwrap();
    assert_eq!(
        printed,
        [plugins.as_os_str().as_bytes(), b":", inherited.as_bytes(), b"\n/'; touch z; '%p\n"].concat()
    );
    assert!(files(directory.path()).is_empty());
}
