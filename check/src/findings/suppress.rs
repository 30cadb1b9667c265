//! The user's list of findings that are not to be shown. A line is `KIND [FILE[:LINE]]`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use gompx_check_door::SUPPRESS;
use gompx_common::base::{log, settings};
use wildmatch::WildMatch;

use super::{Finding, Kind, Location, PREFIX};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Suppressions(Vec<Rule>);

struct Rule {
    kind: WildMatch,
    /// It matches the end of a path, in whole components.
    file: Option<WildMatch>,
    line: Option<u32>,
}

impl Suppressions {
    /// A list that cannot be read ends the process, whose result would not be what was asked for.
    pub fn from_settings() -> Self {
        let Some(path) = settings::path(SUPPRESS) else { return Self::default() };
        read(path.as_ref())
            .map_err(|error| error.to_string())
            .and_then(|text| Self::parse(&text))
            .unwrap_or_else(|problem| {
                log::write(format!(
                    "{PREFIX} cannot use the suppressions in {}: {problem}\n",
                    path.display()
                ));
                // SAFETY: nothing has started that would need to be ended.
                unsafe { libc::_exit(2) }
            })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .map(|line| line.split('#').next().unwrap_or(line).trim());
        let rules = lines.zip(1..).filter(|(line, _)| !line.is_empty());
        let parse = |(line, number)| Rule::parse(line).map_err(|problem| format!("line {number}: {problem}"));
        rules.map(parse).collect::<Result<_, _>>().map(Self)
    }

    /// A finding can be suppressed by any of the places that it shows.
    pub fn cover(&self, finding: &Finding) -> bool {
        let locations = || finding.notes.iter().map(|note| &note.location).chain([&finding.location]);
        self.0
            .iter()
            .any(|rule| rule.kind.matches(finding.kind.id()) && locations().any(|it| rule.covers(it)))
    }
}

fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("the file is larger than 1 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl Rule {
    fn parse(line: &str) -> Result<Self, String> {
        let (word, place) = line.split_once([' ', '\t', ':']).unwrap_or((line, ""));
        // It may be copied from a finding, or spelt the American way.
        let id = word.trim_matches(['[', ']']).to_lowercase().replace('_', "-").replace("ized", "ised");
        let kind = WildMatch::new(&id);
        if !Kind::ALL.iter().any(|it| kind.matches(it.id())) {
            let known = Vec::from_iter(Kind::ALL.iter().map(|it| it.id())).join(", ");
            return Err(format!("'{word}' is no kind of finding; the kinds are {known}, and * for all"));
        }
        let place = place.trim().trim_end_matches(':');
        let (file, line) = match place.rsplit_once(':') {
            Some((file, line)) => (
                file.trim(),
                Some(line.trim().parse().map_err(|_| format!("'{line}' is not a line number"))?),
            ),
            None => (place, None),
        };
        let pattern = format!("*/{}", file.trim_start_matches("./").trim_start_matches('/'));
        Ok(Self { kind, file: (!file.is_empty()).then(|| WildMatch::new(&pattern)), line })
    }

    fn covers(&self, location: &Location) -> bool {
        let mut paths = location.file.iter().chain(&location.absolute_file);
        self.file.as_ref().is_none_or(|file| paths.any(|path| file.matches(&format!("/{}", path.display()))))
            && self.line.is_none_or(|line| location.line == Some(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(list: &str) -> bool {
        let at =
            |file: &str, line| Location { file: Some(file.into()), line: Some(line), ..Location::default() };
        let finding = Finding::error(Kind::UninitialisedUse, at("src/my solver.c", 42), "")
            .notes([at("main.c", 7).note("")]);
        Suppressions::parse(list).unwrap().cover(&finding)
    }

    #[test]
    fn a_rule_works_as_people_type_it() {
        for list in [
            "uninitialised-use",
            "\u{feff}# known\r\n\r\n  Uninitialized_Use \t my solver.c : 42  # why\r\n",
            "[uninitialised-use] ./src/my solver.c:42:",
            "* src/*.c",
            "uninitialised-use:main.c",
            "race\nuninit* main.c:7",
        ] {
            assert!(covers(list), "{list}");
        }
    }

    #[test]
    fn a_rule_covers_nothing_else() {
        for list in ["", "race", "* solver.c", "* main.c:42", "# *"] {
            assert!(!covers(list), "{list}");
        }
    }

    #[test]
    fn a_bad_rule_is_named_with_its_line() {
        let problem = |list| Suppressions::parse(list).err().unwrap();
        assert!(
            problem("race\nrase a.c")
                .starts_with("line 2: 'rase' is no kind of finding; the kinds are uninit")
        );
        assert_eq!(problem("race a.c:x"), "line 1: 'x' is not a line number");
    }
}
