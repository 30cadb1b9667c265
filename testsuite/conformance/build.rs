//! Builds `witness.c`, a shared library that the tests' loader opens.

use std::env;
use std::path::PathBuf;

fn main() {
    let library = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it")).join("witness.so");
    let mut compiler = cc::Build::new().warnings_into_errors(true).get_compiler().to_command();
    let status = compiler.args(["-shared", "witness.c", "-o"]).arg(&library).status();
    assert!(status.is_ok_and(|status| status.success()), "{compiler:?} failed");
    println!("cargo::rerun-if-changed=witness.c");
}
