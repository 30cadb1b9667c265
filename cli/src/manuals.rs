//! Manual pages and shell completions, from the same definitions as `--help`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/gompx"),
    (Shell::Fish, "fish/vendor_completions.d/gompx.fish"),
    (Shell::Zsh, "zsh/site-functions/_gompx"),
];

pub fn write(command: &Command, share: &Path) -> Result<ExitCode> {
    // The completions would offer hidden subcommands too.
    let mut public = Command::new("gompx")
        .version(env!("CARGO_PKG_VERSION"))
        .about(command.get_about().cloned().unwrap_or_default())
        .after_long_help(command.get_after_long_help().cloned().unwrap_or_default())
        .subcommands(command.get_subcommands().filter(|it| !it.is_hide_set()).cloned());
    clap_mangen::generate_to(public.clone(), created(share.join("man/man1"))?)?;
    for (shell, name) in COMPLETIONS {
        let (path, mut script) = (share.join(name), Vec::new());
        clap_complete::generate(shell, &mut public, "gompx", &mut script);
        created(path.with_file_name(""))?;
        fs::write(&path, script).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn created(directory: PathBuf) -> Result<PathBuf> {
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}
