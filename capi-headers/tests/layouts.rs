//! The committed bindings against the C headers, as the C compiler lays those out.

use std::fs;

/// C expressions, and the values that the bindings give them.
const LAYOUTS: &[(&str, usize)] = &include!(concat!(env!("OUT_DIR"), "/layouts.rs"));

fn compile(layouts: &[(&str, usize)]) -> Result<(), String> {
    let headers = ["stddef.h", "gomp-plugin.h", "gompx-ompt.h", "gompx-private.h", "gompx.h"]
        .map(|name| format!("#include <{name}>\n"));
    let checks =
        layouts.iter().map(|(what, value)| format!("_Static_assert({what} == {value}, \"{what}\");\n"));
    let directory = tempfile::tempdir().unwrap();
    let source = directory.path().join("layouts.c");
    fs::write(&source, String::from_iter(headers.into_iter().chain(checks))).unwrap();
    let mut build = cc::Build::new();
    build
        .target(env!("TARGET"))
        .host(env!("TARGET"))
        .opt_level(0)
        .cargo_metadata(false)
        .warnings_into_errors(true);
    let output = build
        .include("include")
        .get_compiler()
        .to_command()
        .arg("-fsyntax-only")
        .arg(source)
        .output()
        .unwrap();
    output.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&output.stderr).into())
}

#[test]
fn each_structure_and_field_is_where_c_has_it() {
    assert!(LAYOUTS.contains(&("offsetof(struct gomp_nvptx_image, function_count)", 40)));
    compile(LAYOUTS).unwrap_or_else(|errors| panic!("run 'make bindings':\n{errors}"));
    assert!(compile(&[("sizeof(struct gomp_nvptx_function)", 15)]).is_err());
}
