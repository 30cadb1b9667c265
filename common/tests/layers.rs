//! Each top-level module imports only those that `lib.rs` declares before it.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The words that follow the crate's root in the paths of a file that is `depth` modules below it.
fn imports(code: &str, depth: usize) -> Vec<String> {
    let code = Regex::new("//.*").unwrap().replace_all(code, "");
    let paths = Regex::new(&format!(r"(?:\bcrate::|(?:super::){{{depth}}})(\w+|\{{[^;]*)")).unwrap();
    let heads = Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap();
    let words = paths.captures_iter(&code).map(|path| path.get(1).unwrap().as_str());
    words.flat_map(|path| heads.captures_iter(path).map(|head| head[1].to_owned())).collect()
}

#[test]
fn imports_point_downwards() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = fs::read_to_string(source.join("lib.rs")).unwrap();
    let declarations = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let layers = Vec::from_iter(declarations.captures_iter(&root).map(|module| module[1].to_owned()));
    let height = |name: &str| layers.iter().position(|layer| layer == name);
    for file in files(source.clone()).into_iter().filter(|file| !file.ends_with("src/lib.rs")) {
        let module = file.strip_prefix(&source).unwrap().with_extension("");
        let layer = module.iter().next().unwrap().to_str().unwrap();
        let depth = module.iter().count() - usize::from(module.ends_with("mod"));
        for import in imports(&fs::read_to_string(&file).unwrap(), depth) {
            assert!(
                height(&import) <= height(layer),
                "{} imports {import}, which is above it",
                file.display()
            );
        }
    }
}

#[test]
fn each_way_of_writing_an_import_is_seen() {
    let code = "use crate::a::X; use crate::{b, c::Y}; super::super::d::f(); super::e(); // crate::g";
    assert_eq!(imports(code, 2), ["a", "b", "c", "d"]);
}
