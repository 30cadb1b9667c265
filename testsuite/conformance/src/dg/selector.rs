//! Selectors: the conditions on a directive, such as `{ offload_device && { ! lto } }`.

use std::env::consts::ARCH;

use anyhow::{Result, bail};
use regex::Regex;

use super::tcl;

/// Answers for the words in selectors, which GCC calls effective targets.
pub trait Features {
    /// An unknown word is an error, so that no test is dropped for want of an answer.
    fn has(&self, feature: &str) -> Result<bool>;
}

pub fn holds(selector: &str, features: &impl Features) -> Result<bool> {
    let words = tcl::words(selector)?;
    let holds = |operand: &str| holds(operand, features);
    Ok(match &*Vec::from_iter(words.iter().map(String::as_str)) {
        [word] if *word != selector => holds(word)?,
        [triplet] if triplet.contains('-') => matches_glob(triplet, &format!("{ARCH}-pc-linux-gnu")),
        [feature] => features.has(feature)?,
        ["!", operand] => !holds(operand)?,
        [left, "&&", right] => holds(left)? && holds(right)?,
        [left, "||", right] => holds(left)? || holds(right)?,
        [] => bail!("a selector is empty"),
        alternatives => alternatives.iter().try_fold(false, |any, one| anyhow::Ok(any || holds(one)?))?,
    })
}

/// Whether one of the `groups` has all its patterns among `flags`.
pub fn flags_match(groups: &str, flags: &[String]) -> Result<bool> {
    let is_given = |pattern: &String| flags.iter().any(|flag| matches_glob(pattern, flag));
    tcl::words(groups)?.iter().try_fold(false, |any, group| {
        let patterns = tcl::words(group)?;
        Ok(any || !patterns.is_empty() && patterns.iter().all(is_given))
    })
}

fn matches_glob(pattern: &str, text: &str) -> bool {
    let pattern = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Regex::new(&format!("^{pattern}$")).expect("the rest is escaped").is_match(text)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub struct YesAndNo;

    impl Features for YesAndNo {
        fn has(&self, feature: &str) -> Result<bool> {
            match feature {
                "yes" => Ok(true),
                "no" => Ok(false),
                _ => bail!("unknown feature {feature}"),
            }
        }
    }

    #[test]
    fn operators_nest_and_triplets_are_globs() {
        for (selector, expected) in [
            (" { yes } ", true),
            ("yes && { ! { no || yes } }", false),
            ("no || { hppa*-*-* *-*-linux* }", true),
            ("! *-*-*", false),
            ("skip-all-targets", false),
        ] {
            assert_eq!(holds(selector, &YesAndNo).unwrap(), expected, "{selector}");
        }
        assert!(holds("yes && perhaps", &YesAndNo).is_err());
    }

    #[test]
    fn a_group_of_flags_matches_only_as_a_whole() {
        let flags = ["-O2".into(), "-g".into()];
        for (groups, expected) in
            [(r#""-O0" "-O2""#, true), (r#""-O2 -flto""#, false), ("*", true), (r#""""#, false)]
        {
            assert_eq!(flags_match(groups, &flags).unwrap(), expected, "{groups}");
        }
    }
}
