//! Lists the structures in the bindings of our own headers, and their fields, for `tests/layouts.rs`.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut rows = String::new();
    for module in ["gomp", "ompt", "private", "user"] {
        println!("cargo::rerun-if-changed=src/{module}.rs");
        let bindings = fs::read_to_string(format!("src/{module}.rs"))?;
        for (keyword, rest) in ["struct", "union"].into_iter().flat_map(|keyword| {
            let definitions = Vec::from_iter(bindings.split(&format!("\npub {keyword} ")).skip(1));
            definitions.into_iter().map(move |rest| (keyword, rest))
        }) {
            let mut lines = rest.lines().take_while(|&line| line != "}");
            // C has no name for an anonymous member's type.
            let name = lines.next().and_then(|line| line.strip_suffix(" {"));
            let Some(name) = name.filter(|name| !name.contains("__bindgen")) else { continue };
            let (in_c, in_rust) = (format!("{keyword} {name}"), format!("gompx_capi::{module}::{name}"));
            writeln!(rows, "(\"sizeof({in_c})\", size_of::<{in_rust}>()),")?;
            let fields = lines.filter_map(|line| Some(line.strip_prefix("    pub ")?.split_once(':')?.0));
            for field in fields.filter(|field| !field.starts_with("__bindgen")) {
                // bindgen adds an underscore to a name that is a keyword of Rust's.
                let member = field.trim_end_matches('_');
                writeln!(
                    rows,
                    "(\"offsetof({in_c}, {member})\", std::mem::offset_of!({in_rust}, {field})),"
                )?;
            }
        }
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("layouts.rs"), format!("[{rows}]"))?;
    println!("cargo::rustc-env=TARGET={}", env::var("TARGET")?);
    Ok(())
}
