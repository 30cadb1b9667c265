//! How libgomp, plugins and images come into a process.

use gompx_testsuite::{Build, Program, Vendor, path};

fn library(build: Build) -> Program {
    build.compile("testsuite/programs/special/library.c", &["-O2", "-shared", "-fPIC"])
}

#[test]
fn the_plugin_knows_its_libgomp() {
    for build in Build::main() {
        let outcome = build.program("special/where.c").run().env("GOMP_DEBUG", "1").offloads();
        outcome.says(&format!("loaded by libgomp {}", build.release())).says("gompx: launching main");
    }
}

#[test]
fn a_second_image_comes_and_goes() {
    for build in Build::all() {
        let run = build.program("special/library_user.c").run().on(build.largest_machine());
        run.args([library(build).path]).offloads().is_quiet().freed_everything();
    }
}

#[test]
fn libgomp_may_be_opened_privately() {
    for build in Build::main() {
        let host = Build { target: "host", ..build }.program("special/interpreter.c");
        Program { build, ..host }.run().args([library(build).path]).offloads();
    }
}

#[test]
fn a_program_from_gcc_12_runs_on_libgomp_16() {
    let newest = Build::all().find(|build| build.release() == 16);
    for (old, new) in Build::main().filter(|build| build.release() == 12).zip(newest.into_iter().cycle()) {
        let host = Build { target: "host", ..new }.program("special/interpreter.c");
        let run = Program { build: old, ..host }
            .run()
            .args(["libgomp.so.1".into(), library(old).path])
            .env("GOMP_DEBUG", "1");
        run.offloads().says("loaded by libgomp 16");
    }
}

#[test]
fn a_static_libgomp_needs_its_release_named() {
    for build in Build::of(Vendor::Nvidia).filter(|build| build.toolchain.name != "own") {
        let flags = ["-O2", "-Wl,--push-state,-Bstatic,-lgomp,--pop-state"];
        let run = build.compile("testsuite/programs/special/where.c", &flags).run();
        run.clone().finish().succeeded().prints("0 host\n").says("set GOMPX_LIBGOMP_VERSION");
        run.env("GOMPX_LIBGOMP_VERSION", build.release().to_string()).offloads().prints("0 nvptx\n1 host\n");
    }
}

#[test]
fn device_destructors_run_at_exit() {
    for build in Build::main().filter(|build| build.release() >= 15) {
        build.program("openmp/constructors.cpp").run().offloads().prints("device destructor saw 3\n");
    }
}

#[test]
fn the_plugin_path_wins_over_our_plugins() {
    for build in Build::of(Vendor::Nvidia) {
        let stock = build.toolchain.directory().join("stock");
        let run = build
            .program("special/where.c")
            .run()
            .env("LIBGOMP_PLUGIN_PATH", format!(":/nonexistent: {} ", stock.display()));
        run.finish()
            .succeeded()
            .says("skipping /nonexistent")
            .offloaded_through(&stock.join("libgomp-plugin-nvptx.so.1"));
    }
}

#[test]
fn the_plugins_need_neither_libgomp_nor_a_driver_to_load() {
    for plugin in ["nvptx", "gcn"] {
        let file = path(format!("target/dist/lib/gompx/libgomp-plugin-{plugin}.so.1"));
        let output = std::process::Command::new("readelf").arg("-d").arg(file).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let needed = Vec::from_iter(text.lines().filter(|line| line.contains("(NEEDED)")));
        assert!(
            !needed.is_empty()
                && !needed.iter().any(|line| ["gomp", "cuda", "hsa"].iter().any(|name| line.contains(name))),
            "{text}"
        );
    }
}
