//! The findings as JSON, and as SARIF 2.1.0.

use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, io};

use gompx_check_door::{JSON, SARIF};
use gompx_common::base::{log, settings};
use gompx_common::events::Output;
use gompx_output_files::{absolute_pattern, expand, with_process_id};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{Finding, Kind, Location, PREFIX};
use crate::run;

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub struct Files {
    files: Vec<File>,
    /// Code scanners want paths from the top of the project, which is where tests are usually started.
    directory: PathBuf,
}

struct File {
    variable: &'static CStr,
    pattern: OsString,
    output: Option<Output>,
}

impl Default for Files {
    fn default() -> Self {
        let file = |variable| {
            let pattern = settings::path(variable)?;
            let is_off = settings::parse_switch(&pattern.to_string_lossy().to_lowercase()) == Some(false);
            Some(File {
                variable,
                pattern: absolute_pattern(&pattern).ok().filter(|_| !is_off)?,
                output: None,
            })
        };
        Self {
            files: [JSON, SARIF].into_iter().filter_map(file).collect(),
            directory: env::current_dir().unwrap_or_default(),
        }
    }
}

impl Files {
    pub fn write(&mut self, findings: &[Finding], suppressed: usize, is_complete: bool) {
        self.files.retain_mut(|file| {
            let document = match file.variable == JSON {
                true => plain(findings, suppressed, is_complete),
                false => sarif(findings, &self.directory),
            };
            let written = file.write(&format!("{document:#}\n"), is_complete);
            written
                .inspect_err(|error| {
                    log::write(format!("{PREFIX} {}: {error}\n", file.variable.to_string_lossy()))
                })
                .is_ok()
        });
    }
}

impl File {
    fn write(&mut self, text: &str, is_complete: bool) -> io::Result<()> {
        let output = match &mut self.output {
            Some(output) => output,
            None => {
                // The first process of a run gets the name, and each other one adds its id.
                let (path, create) = (expand(&self.pattern), |path: &_| Output::create(path, str::is_empty));
                let output =
                    create(&path)?.map_or_else(|| create(&with_process_id(&path)), |it| Ok(Some(it)))?;
                self.output
                    .insert(output.ok_or_else(|| io::Error::other("another process is writing the file"))?)
            }
        };
        if is_complete { output.write(text, "") } else { output.write("", text) }
    }
}

fn plain(findings: &[Finding], suppressed: usize, is_complete: bool) -> Value {
    let at = |location: &Location, message: &str| {
        let file = location.file.as_ref().map(|it| it.to_string_lossy());
        json!({"place": location.text, "file": file, "line": location.line, "message": message})
    };
    let finding = |finding: &Finding| {
        let mut object = at(&finding.location, &finding.message);
        object["kind"] = finding.kind.id().into();
        object["severity"] = finding.severity.name().into();
        object["notes"] = finding.notes.iter().map(|note| at(&note.location, &note.message)).collect();
        object["cure"] = finding.cure.clone().into();
        object
    };
    json!({
        "complete": is_complete,
        "kernels": run::KERNELS.load(Relaxed),
        "suppressed": suppressed,
        "findings": Value::from_iter(findings.iter().map(finding)),
    })
}

fn sarif(findings: &[Finding], directory: &std::path::Path) -> Value {
    // Brackets would start a link.
    let text = |text: &str| json!({"text": text.replace('[', "\\[").replace(']', "\\]")});
    let at = |location: &Location| {
        let Some(path) = location.absolute_file.as_ref().or(location.file.as_ref()) else {
            return json!({"logicalLocations": [{"name": location.text}]});
        };
        let path = path.strip_prefix(directory).unwrap_or(path);
        let scheme = if path.is_absolute() { "file://" } else { "" };
        let uri = format!("{scheme}{}", percent_encode(path.as_os_str().as_bytes(), NOT_IN_A_PATH));
        let region = json!({"startLine": location.line.unwrap_or(1).max(1)});
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}})
    };
    let result = |finding: &Finding| {
        let related = finding.notes.iter().enumerate().map(|(id, note)| {
            let mut related = at(&note.location);
            (related["id"], related["message"]) = (id.into(), text(&note.message));
            related
        });
        let cure = finding.cure.as_ref().map(|cure| format!(". Cure: {cure}")).unwrap_or_default();
        json!({
            "ruleId": finding.kind.id(),
            "level": finding.severity.name(),
            "message": text(&format!("{}{cure}.", finding.message)),
            "locations": Value::from_iter((!finding.location.text.is_empty()).then(|| at(&finding.location))),
            "relatedLocations": Value::from_iter(related),
        })
    };
    let rules =
        Kind::ALL.iter().map(|kind| json!({"id": kind.id(), "shortDescription": text(kind.summary())}));
    let driver = json!({"name": "gompx-check", "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules)});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": Value::from_iter(findings.iter().map(result))}],
    })
}
