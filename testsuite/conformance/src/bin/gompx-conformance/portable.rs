//! `gompx-conformance portable`: the tests that a shell script can judge, for the hardware bundle.

use std::io::{self, Write};

use anyhow::{Context, Result};
use gompx_conformance::catalog::{self, Test};
use gompx_conformance::compiler::Compiler;
use gompx_conformance::expected::Expected;
use gompx_conformance::parallel;
use gompx_conformance::session::{Reuse, Session};
use gompx_conformance::setup::Setup;
use gompx_testsuite::Vendor;

use crate::platform::Platform;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    platform: Platform,
}

/// However many lines the reader takes, they are spread over the testsuite, and little more is built.
pub fn list(options: Options) -> Result<()> {
    let (compiler, setup) = options.platform.open()?;
    // Directives ask about the device. The bundle's is not at hand, so a software GPU of its vendor answers.
    let build = match setup.build.vendor() {
        Vendor::Nvidia => setup.build,
        Vendor::Amd => setup
            .build
            .toolchain
            .build_for(&["gfx90a", "gfx906"])
            .context("no software GPU suits this GCC")?,
    };
    let stand_in = Compiler::new(build, &setup.dist)?;
    let setup = Setup { build, machine: Some(build.machine().into()), ..setup };
    let (session, expected) = (Session::new(&stand_in, setup, Reuse::Unchanged)?, Expected::load()?);
    let mut tests = Vec::from_iter(catalog::offloading_tests(&compiler.testsuite)?.into_iter().enumerate());
    tests.retain(|(_, test)| !expected.mentions(&test.name));
    tests.sort_by_key(|(index, _)| index.reverse_bits());
    for batch in tests.chunks(parallel::cores().get() * 2) {
        for line in parallel::map(batch, parallel::cores(), |(_, test)| line(&compiler, &session, test))?
            .into_iter()
            .flatten()
        {
            match writeln!(io::stdout(), "{line}") {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                result => result?,
            }
        }
    }
    Ok(())
}

fn line(compiler: &Compiler, session: &Session, test: &Test) -> Result<Option<String>> {
    let plan = session.plan(test)?;
    if plan.unsupported.is_some() || plan.should_fail || !plan.output.is_empty() || plan.output_file.is_some()
    {
        return Ok(None);
    }
    let variables = session.variables(test, &plan).into_iter().map(|variable| format!("\t{variable}"));
    let program = compiler.program(test, &plan, false)?.ok().filter(|program| program.has_region);
    Ok(program
        .map(|program| format!("{}\t{}{}", test.name, program.file.display(), String::from_iter(variables))))
}
