//! `gompx-conformance portable`: the tests that a shell script can judge, for the hardware bundle.

use std::io::{self, Write};

use anyhow::Result;
use gompx_conformance::catalog::{self, Test};
use gompx_conformance::expected::Expected;
use gompx_conformance::parallel;
use gompx_conformance::session::{Reuse, Session};

use crate::platform::Platform;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    platform: Platform,
}

/// However many lines the reader takes, they are spread over the testsuite, and little more is built.
pub fn list(options: Options) -> Result<()> {
    let (compiler, setup) = options.platform.open()?;
    let (session, expected) = (Session::new(&compiler, setup, Reuse::Unchanged)?, Expected::load()?);
    let mut tests = Vec::from_iter(catalog::offloading_tests(&compiler.testsuite)?.into_iter().enumerate());
    tests.retain(|(_, test)| !expected.mentions(&test.name));
    tests.sort_by_key(|(index, _)| index.reverse_bits());
    for batch in tests.chunks(parallel::cores().get() * 2) {
        for line in
            parallel::map(batch, parallel::cores(), |(_, test)| line(&session, test))?.into_iter().flatten()
        {
            match writeln!(io::stdout(), "{line}") {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                result => result?,
            }
        }
    }
    Ok(())
}

fn line(session: &Session, test: &Test) -> Result<Option<String>> {
    let plan = session.plan(test)?;
    if plan.should_fail || !plan.output.is_empty() || plan.output_file.is_some() {
        return Ok(None);
    }
    let variables = session.variables(test, &plan).into_iter().map(|variable| format!("\t{variable}"));
    let program = session.build(test, &plan)?.ok().filter(|program| program.has_region);
    Ok(program
        .map(|program| format!("{}\t{}{}", test.name, program.file.display(), String::from_iter(variables))))
}
