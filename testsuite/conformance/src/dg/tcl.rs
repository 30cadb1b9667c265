//! Tcl's words and regular expressions, as far as test directives use them: no variables and no commands.

use std::iter::Peekable;
use std::str::Chars;

use anyhow::{Result, bail};
use regex::Regex;

pub fn words(text: &str) -> Result<Vec<String>> {
    let mut chars = text.chars().peekable();
    let mut words = Vec::new();
    loop {
        while chars.next_if(|c| c.is_whitespace()).is_some() {}
        words.push(match chars.next_if(|c| matches!(c, '{' | '"')) {
            Some('{') => braced(&mut chars)?,
            Some(_) => substituted(&mut chars, |c| c == '"'),
            None if chars.peek().is_some() => substituted(&mut chars, char::is_whitespace),
            None => return Ok(words),
        });
    }
}

/// Everything up to the matching brace, unchanged.
fn braced(chars: &mut Peekable<Chars>) -> Result<String> {
    let (mut word, mut depth) = (String::new(), 0);
    while let Some(c) = chars.next() {
        match c {
            '}' if depth == 0 => return Ok(word),
            '}' => depth -= 1,
            '{' => depth += 1,
            _ => {}
        }
        word.push(c);
        if c == '\\' {
            word.extend(chars.next());
        }
    }
    bail!("the brace before '{word}' is never closed")
}

fn substituted(chars: &mut Peekable<Chars>, ends: impl Fn(char) -> bool) -> String {
    let mut word = String::new();
    while let Some(c) = chars.next().filter(|&c| !ends(c)) {
        word.push(match (c == '\\').then(|| chars.next()).flatten() {
            Some('n') => '\n',
            Some('r') => '\r',
            Some('t') => '\t',
            escaped => escaped.unwrap_or(c),
        });
    }
    word
}

/// In Tcl a dot matches a line's end too, and a bracket within brackets is only a character.
pub fn regex(pattern: &str) -> Result<Regex> {
    let (mut translated, mut in_class) = (String::from("(?s)"), false);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        match c {
            '[' if in_class => translated.push('\\'),
            '[' | ']' => in_class = c == '[',
            _ => {}
        }
        translated.push(c);
        if c == '\\' {
            translated.extend(chars.next());
        }
    }
    Ok(Regex::new(&translated)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_substitute_and_braces_do_not() {
        let split = words(r#" bare\ word "a\\\[\n\"" {b\n {c} \}} """#).unwrap();
        assert_eq!(split, ["bare word", "a\\[\n\"", r"b\n {c} \}", ""]);
    }

    #[test]
    fn patterns_keep_their_meaning() {
        let pattern = regex(r"^a.[[0-9]+\]\[$").unwrap();
        assert!(pattern.is_match("a\n[12][") && !pattern.is_match("a\nx]["));
    }

    #[test]
    fn an_open_brace_is_an_error() {
        assert!(words("{ target { a }").unwrap_err().to_string().contains("never closed"));
    }
}
