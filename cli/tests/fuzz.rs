//! Seeded fuzzing of what users hand to the command. `GOMPX_FUZZ_ROUNDS` makes it longer.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use fastrand::Rng;
use gompx_cli::executable::Executable;
use gompx_sim_core::injection::Plan;
use gompx_sim_core::machine::Machine;

fn seeds() -> impl Iterator<Item = Rng> {
    let rounds = env::var("GOMPX_FUZZ_ROUNDS").map_or(500, |text| text.parse().expect("a number of rounds"));
    (0..rounds).map(Rng::with_seed)
}

fn program_linked_with(flags: &[&str]) -> Vec<u8> {
    let (here, output) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::NamedTempFile::new().unwrap());
    let mut cc = Command::new("cc");
    cc.args(["-Wall", "-Werror", "-s", "-Wl,-z,noseparate-code,-z,norelro"]).args(flags);
    cc.arg("-I").arg(here.join("../capi-headers/include")).arg(here.join("tests/two_images.c"));
    assert!(cc.arg("-o").arg(output.path()).status().unwrap().success());
    fs::read(output.path()).unwrap()
}

/// All that the reader says of a file.
fn read(bytes: &[u8]) -> Result<Vec<String>, String> {
    let file = Executable::parse(bytes).map_err(|error| error.to_string())?;
    let images = file.images().into_iter().map(|image| {
        let capability = image.code.compute_capability();
        format!("{:?} {:#x} {capability:?} {:?}", image.format, image.requires.bits(), image.kernels)
    });
    Ok(images.collect())
}

/// Zeros are mostly padding, so it aims at the other words: offsets, pointers, sizes and counts.
fn damage(bytes: &mut Vec<u8>, random: &mut Rng) {
    let (words, _) = bytes.as_chunks_mut::<8>();
    let used = Vec::from_iter((0..words.len()).filter(|&index| words[index] != [0; 8]));
    for _ in 0..random.usize(1..8) {
        let [index, other] = [(); 2].map(|()| used[random.usize(..used.len())]);
        let old = u64::from_le_bytes(words[index]);
        let new = match random.u8(..6) {
            0 => 0,
            1 => u64::MAX - random.u64(..32),
            2 => (1 << random.u32(..64)) - 1,
            3 => old ^ 1 << random.u32(..64),
            4 => old.wrapping_add_signed(random.i64(-64..64)),
            _ => u64::from_le_bytes(words[other]),
        };
        words[index] = new.to_le_bytes();
    }
    if random.u8(..16) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
}

#[test]
fn damaged_programs_are_read_or_refused() {
    for flags in [&["-no-pie"][..], &["-shared", "-fPIC"]] {
        let whole = program_linked_with(flags);
        let intact = read(&whole).unwrap();
        assert_eq!(
            intact,
            [r#"Some(Gcc14) 0x20 Some(52) ["f$_omp_fn$0"]"#, r#"Some(Gcc13) 0x10 None ["f._omp_fn.0"]"#]
        );

        let (mut refused, mut changed) = (0, 0);
        for mut random in seeds() {
            let mut bytes = whole.clone();
            damage(&mut bytes, &mut random);
            match read(&bytes) {
                Ok(images) => changed += usize::from(images != intact),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 0 && changed > 0, "the damage must reach both the headers and the images");
    }
}

/// Splices awkward pieces into a good text.
fn garble(text: &str, random: &mut Rng) -> String {
    const PIECES: [&str; 20] = [
        "",
        "0",
        "-1",
        "+",
        ":",
        "=",
        ",",
        " ",
        "\r\n",
        "\"",
        "[[",
        "0x",
        ".",
        "e99",
        "é",
        "\0",
        "TiB",
        "nan",
        "4294967296",
        "18446744073709551616",
    ];
    let mut text = text.to_owned();
    for _ in 0..random.usize(1..4) {
        let bounds = Vec::from_iter((0..=text.len()).filter(|&at| text.is_char_boundary(at)));
        let start = random.usize(..bounds.len());
        let end = (start + random.usize(..3)).min(bounds.len() - 1);
        text.replace_range(bounds[start]..bounds[end], PIECES[random.usize(..PIECES.len())]);
    }
    text
}

fn is_read_or_refused<E: ToString>(good: &str, read: impl Fn(&str) -> Result<(), E>) {
    assert!(read(good).is_ok());
    let errors = Vec::from_iter(seeds().filter_map(|mut random| read(&garble(good, &mut random)).err()));
    assert!(!errors.is_empty() && errors.iter().all(|error| !error.to_string().is_empty()));
}

#[test]
fn garbled_machine_files_are_read_or_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let good = "[[nvidia]]\nmultiprocessors = 12\nmemory = \"4 GiB\"\n[[amd]]\ncompute_units = 2\nmemory = \"900M\"\n";
    is_read_or_refused(good, |text| {
        fs::write(&file, text).unwrap();
        Machine::load(file.path()).map(drop)
    });
}

#[test]
fn garbled_failure_rules_are_read_or_refused() {
    is_read_or_refused("17+, cuMemAlloc:3, hsa_init=0x1008", |text| text.parse::<Plan>().map(drop));
}
