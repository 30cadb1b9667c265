//! Asks about the constructs of real programs while they run.
//!
//! A comment on a directive lists its items. `=N` gives the size of the static or stack object that holds
//! one, `?` allows optimised code to lose it, and `-` is an item without a name.

mod library;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gompx_source::{Frame, name, object_at, place, variable_at};
use gompx_testsuite::Toolchain;
use object::{Object, ObjectSection};

use self::library::{Construct, Library};

/// What is wrong with the answers, going by the source's comments.
fn mistakes(source: &str, constructs: &[Construct], is_optimised: bool) -> Vec<String> {
    let text = fs::read_to_string(format!("tests/programs/{source}")).unwrap();
    let comment = |line: &'_ str| {
        let (_, rest) = [" // ", " /* ", ") ! ", "& ! "].iter().find_map(|start| line.split_once(start))?;
        Some(rest.trim_end_matches(" */ \\").to_owned())
    };
    let mut found = Vec::new();
    let mut unseen: BTreeSet<_> =
        (1..).zip(text.lines()).filter_map(|(at, line)| comment(line).and(Some(at))).collect();
    for Construct { place, region, items } in constructs {
        unseen.remove(&place.line);
        let expected =
            text.lines().nth((place.line as usize).wrapping_sub(1)).and_then(comment).unwrap_or_default();
        let expected = expected.split(' ').map(|word| {
            let (section, size) =
                word.split_once('=').map_or((word, None), |(it, size)| (it, size.parse().ok()));
            (section.trim_end_matches('?'), size, is_optimised && section.ends_with('?'))
        });
        let is_given = |(section, size, may_be_lost)| {
            let is_it = |it: &library::Item| {
                it.section.as_deref().unwrap_or("-") == section && it.object_size == size
            };
            may_be_lost || items.iter().any(is_it)
        };
        let mut names = items.iter().filter_map(|it| it.section.as_deref());
        let is_right = expected.clone().all(is_given)
            && names.all(|name| expected.clone().any(|it| it.0 == name || it.2 && name.contains("::")))
            && region.as_ref().is_none_or(|it| (it.line, &it.function) == (place.line, &place.function));
        found.extend((!is_right).then(|| format!("{place}: {items:?}, region {region:?}")));
    }
    found.extend(unseen.iter().map(|line| format!("no construct on line {line}")));
    found
}

fn check_with_toolchains(compiler: &str, source: &str) {
    let all = || Toolchain::all().iter().filter(|it| it.emulator().is_none());
    let ends = [all().map(|it| it.release).min(), all().map(|it| it.release).max()];
    let mut found = Vec::new();
    for toolchain in all().filter(|it| ends.contains(&Some(it.release))) {
        for flags in ["-g -O0", "-gdwarf-4 -O1", "-g -O2"] {
            let library = Library::build(toolchain.directory().join("bin").join(compiler), source, flags);
            let mistakes = mistakes(source, &library.run(), flags != "-g -O0");
            found.extend(mistakes.iter().map(|it| format!("GCC {} {flags}: {it}", toolchain.name)));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

fn c_library(flags: &str) -> Library {
    Library::build("cc", "variables.c", flags)
}

#[test]
fn c_variables_are_named() {
    check_with_toolchains("gcc", "variables.c");
}

#[test]
fn cpp_variables_are_named() {
    check_with_toolchains("g++", "classes.cpp");
}

#[test]
fn fortran_variables_are_named() {
    check_with_toolchains("gfortran", "arrays.f90");
}

#[test]
fn a_place_has_the_file_as_typed_and_in_full() {
    let library = c_library("-g");
    let place = &library.run()[0].place;
    assert_eq!(place.to_string(), "tests/programs/variables.c:21");
    assert_eq!(place.absolute_file, Some(Path::new("tests/programs/variables.c").canonicalize().unwrap()));
    assert_eq!((place.function.as_deref(), &place.object), (Some("statics"), &library.path));
}

#[test]
fn debug_information_may_be_compressed_in_another_file() {
    let library = c_library("-g");
    library.change("objcopy --only-keep-debug --compress-debug-sections=zlib libtest.so libtest.debug");
    library.change("objcopy --strip-all --add-gnu-debuglink=libtest.debug libtest.so");
    assert_eq!(mistakes("variables.c", &library.run(), false), [""; 0]);
}

#[test]
fn without_debug_information_symbols_name_functions_and_statics() {
    let constructs = c_library("-O0").run();
    let Construct { place, items, .. } = &constructs[0];
    assert_eq!(place.to_string(), format!("statics+{:#x} (libtest.so)", place.function_offset.unwrap()));
    let found: BTreeSet<_> = items.iter().map(|it| (it.section.as_deref(), it.object_size)).collect();
    assert_eq!(found, [(Some("table"), Some(160)), (Some("counts"), Some(28)), (None, None)].into());

    let stripped = c_library("-O0");
    stripped.change("strip libtest.so");
    assert_eq!(stripped.run()[0].place.to_string(), format!("libtest.so+{:#x}", place.offset));
}

#[test]
fn a_library_that_is_rebuilt_and_loaded_again_is_read_again() {
    let (library, rebuilt) = (c_library("-O0"), c_library("-g -O0 -fstack-protector-all"));
    assert_eq!(library.run()[0].place.line, 0);
    fs::rename(&rebuilt.path, &library.path).unwrap();
    assert_eq!(mistakes("variables.c", &library.run(), false), [""; 0]);
}

#[test]
fn a_global_is_named_without_a_frame() {
    let built = c_library("-g");
    // SAFETY: the library has no constructors, and the symbol is only taken for an address.
    let (_loaded, table) = unsafe {
        let library = libloading::Library::new(&built.path).unwrap();
        let table = *library.get::<usize>("table").unwrap();
        (library, table)
    };
    let name = variable_at(table + 56).unwrap();
    assert_eq!((name.element(table + 56).as_str(), name.element_size()), ("table[1][2]", Some(8)));
    assert_eq!(object_at(Frame::default(), table + 159), Some((table..table + 160, name)));
}

#[test]
fn wild_frames_and_addresses_have_no_answer() {
    let code = wild_frames_and_addresses_have_no_answer as *const () as usize + 16;
    for (return_address, wild) in [(0, 0), (usize::MAX, 8), (code, 1 << 60), (code, usize::MAX - 8)] {
        let frame = Frame { return_address, stack_pointer: wild, frame_pointer: wild, saved: None };
        assert_eq!(
            (name(frame, wild..wild + 8), object_at(frame, wild), variable_at(wild)),
            (None, None, None)
        );
    }
    assert_eq!((place(16).to_string().as_str(), Frame::of_call(16)), ("0x10", None));
}

#[test]
fn damaged_debug_information_never_panics() {
    let mut library = c_library("-g -O2");
    let (intact, expected) = (fs::read(&library.path).unwrap(), library.run());
    let file = object::File::parse(&*intact).unwrap();
    let sections = file.sections().filter(|it| it.name().unwrap().starts_with(".debug_"));
    let sections: Vec<_> = sections.filter_map(|it| it.file_range()).collect();
    let (mut random, mut affected) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..300 {
        let mut bytes = intact.clone();
        for _ in 0..random.u32(1..12) {
            let (start, size) = random.choice(&sections).unwrap();
            bytes[(start + random.u64(..size)) as usize] = random.u8(..);
        }
        library.path.set_file_name(format!("damaged-{round}.so"));
        fs::write(&library.path, bytes).unwrap();
        let found = library.run();
        assert_eq!(found.len(), expected.len());
        affected +=
            usize::from(found.iter().zip(&expected).any(|(found, expected)| found.items != expected.items));
    }
    assert!((30..270).contains(&affected), "the damage changed the answers of {affected} rounds");
}
