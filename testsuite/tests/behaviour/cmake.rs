//! `find_package(gompx)`, with the example project and an installed tree.

mod with_cmake {
    use std::fs;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use gompx_testsuite::{Build, Vendor, path};
    use tempfile::TempDir;

    use crate::{file, json, scratch, tool};

    /// Whether it succeeded, and all that it printed.
    fn run(command: &mut Command) -> (bool, String) {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        (
            output.status.success(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        )
    }

    #[track_caller]
    fn succeeds(command: &mut Command) -> String {
        let (succeeded, text) = run(command);
        assert!(succeeded, "{command:?}:\n{text}");
        text
    }

    #[track_caller]
    fn fails(command: &mut Command, message: &str) {
        let (succeeded, text) = run(command);
        assert!(!succeeded && text.contains(message), "expected {message:?} from {command:?}:\n{text}");
    }

    fn plain(name: &str) -> Command {
        let mut command = Command::new(tool(name));
        command.env_clear().env("PATH", "/usr/bin:/bin");
        command
    }

    struct Project {
        directory: TempDir,
        source: PathBuf,
        build: Build,
    }

    impl Project {
        /// Installs gompx, and then moves it to a path with a space.
        fn new(source: &Path, build: Build) -> Self {
            let directory = scratch();
            let installed = directory.path().join("installed");
            succeeds(
                Command::new(path("packaging/install"))
                    .arg(path("target/dist"))
                    .env_remove("DESTDIR")
                    .env("PREFIX", &installed),
            );
            fs::rename(installed, directory.path().join("the prefix")).unwrap();
            Self { directory, source: source.into(), build }
        }

        fn binaries(&self) -> PathBuf {
            self.directory.path().join("build")
        }

        fn configure(&self) -> Command {
            let (mut cmake, compilers) = (plain("cmake"), self.build.toolchain.directory().join("bin"));
            cmake.env("CC", compilers.join("gcc")).env("FC", compilers.join("gfortran"));
            cmake.env("CMAKE_PREFIX_PATH", self.directory.path().join("the prefix"));
            cmake.arg("-S").arg(&self.source).arg("-B").arg(self.binaries());
            cmake.arg(format!("-DGOMPX_GPUS={}", self.build.target));
            cmake
        }

        fn compile(&self) {
            succeeds(plain("cmake").arg("--build").arg(self.binaries()));
        }

        fn ctest(&self, name: &str) -> Command {
            let mut ctest = plain("ctest");
            ctest.current_dir(self.binaries()).args([
                "--verbose",
                "--no-tests=error",
                "-R",
                &format!("^{name}$"),
            ]);
            ctest
        }
    }

    #[test]
    fn the_example_offloads_under_a_distributions_flags() {
        for build in Build::oldest().filter(|build| build.vendor() == Vendor::Nvidia).chain(Build::newest()) {
            let project = Project::new(&path("examples/cmake"), build);
            let hardening =
                if cfg!(target_arch = "x86_64") { "-fstack-protector-all -fcf-protection=full" } else { "" };
            succeeds(
                project
                    .configure()
                    .env("CFLAGS", format!("-O2 -g -Wall -Werror {hardening}"))
                    .env("LDFLAGS", "-Wl,--gc-sections"),
            );
            project.compile();
            for name in ["saxpy", "dot"] {
                let stats = project.directory.path().join(format!("{name}.json"));
                assert!(succeeds(project.ctest(name).env("GOMPX_SIM_STATS", &stats)).contains("\"--check\""));
                assert!(json(stats)["kernels"].as_u64() > Some(0), "{build} {name}");
            }
            // Without `gompx run`, the companion must come before libgomp.
            let libraries =
                succeeds(Command::new(project.binaries().join("saxpy")).env("LD_TRACE_LOADED_OBJECTS", "1"));
            let place = |name| libraries.find(name).unwrap_or_else(|| panic!("no {name} in\n{libraries}"));
            assert!(place("the prefix/lib/gompx/libgompx.so.1") < place("libgomp.so.1"), "{libraries}");
        }
    }

    #[test]
    fn a_test_fails_for_a_missing_map_or_a_run_on_the_host() {
        let source = scratch();
        let lists = format!(
            r#"cmake_minimum_required(VERSION 3.18)
               project(mistakes C)
               find_package(gompx 0.1 REQUIRED)
               find_package(gompx REQUIRED)
               enable_testing()
               include_directories("{programs}")
               add_executable(forgotten_map "{programs}/failing/forgotten_map.c")
               target_link_libraries(forgotten_map gompx::openmp)
               add_executable(no_image "{programs}/doctor/region.c")
               target_link_libraries(no_image gompx::openmp -foffload=disable)
               add_executable(region "{programs}/doctor/region.c")
               target_link_libraries(region gompx::openmp)
               gompx_add_test(NAME forgotten_map COMMAND forgotten_map)
               add_executable(mistakes "{programs}/checker/mistakes.c")
               target_link_libraries(mistakes gompx::openmp)
               gompx_add_test(NAME warned COMMAND mistakes to_for_tofrom)
               gompx_add_test(NAME strict COMMAND mistakes to_for_tofrom STRICT)
               gompx_add_test(NAME no_image COMMAND no_image)
               gompx_add_test(NAME region COMMAND region OPTIONS --report)"#,
            programs = path("testsuite/programs").display()
        );
        file(&source, "CMakeLists.txt", lists);
        for build in Build::for_target("nvptx").last().into_iter() {
            let project = Project::new(source.path(), build);
            succeeds(project.configure().arg("-DGOMPX_GPUS=sm_80"));
            project.compile();
            assert!(succeeds(&mut project.ctest("region")).contains("main #0"));
            fails(&mut project.ctest("forgotten_map"), "illegal");
            assert!(succeeds(&mut project.ctest("warned")).contains("[lost-result]"));
            fails(&mut project.ctest("strict"), "[lost-result]");
            fails(&mut project.ctest("no_image"), "MANDATORY");

            succeeds(project.configure().arg("-DGOMPX_TEST_SIM=OFF"));
            let listed = succeeds(project.ctest("region").arg("--show-only"));
            assert!(listed.contains(r#""run" "--report" "--""#), "{listed}");
            fails(project.configure().arg("-DGOMPX_GPUS=a100"), "'a100' is neither");
            fails(project.configure().arg("-DGOMPX_GPUS=gfx906;gfx90a"), "only one GPU of each vendor");
        }
    }
}
