//! Source lines, from `.loc` and `.file`. The text is searched only when a kernel has faulted.

use std::ops::Range;

use gompx_sim_core::fault::SourceLine;

use super::lexer::Token;
use super::{Parser, Unit};

impl Unit {
    /// The line of the instruction at `position` in `function`. GCC gives a prologue none, so that
    /// gets the function's first.
    pub fn source_line(&self, function: Range<usize>, position: usize) -> Option<SourceLine> {
        let mut marks = self.directives(".loc", function);
        let first = marks.next()?;
        let (_, mut mark) = marks.take_while(|&(start, _)| start < position).last().unwrap_or(first);
        let (file, line) = (mark.integer().ok()?, mark.integer().ok()?);
        Some(SourceLine { file: self.file_name(file)?, line })
    }

    fn file_name(&self, number: u64) -> Option<String> {
        self.directives(".file", 0..self.text.len()).find_map(|(_, mut file)| {
            file.integer().ok().filter(|&found| found == number)?;
            Some(unescape(file.take(Token::String, "a name").ok()?.trim_matches('"')))
        })
    }

    /// Where each `name` starts, and a parser for its operands.
    fn directives(
        &self,
        name: &'static str,
        within: Range<usize>,
    ) -> impl Iterator<Item = (usize, Parser<'_>)> {
        self.text[within.clone()].match_indices(name).filter_map(move |(offset, _)| {
            let mut parser = Parser::new(&self.text, within.start + offset);
            parser.eat(name).then_some((within.start + offset, parser))
        })
    }
}

/// GCC writes each byte outside ASCII as a backslash and three octal digits.
fn unescape(text: &str) -> String {
    let mut parts = text.split('\\');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part
            .split_at_checked(3)
            .and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 8).ok()?, rest)))
        {
            Some((byte, rest)) => bytes.extend([&[byte], rest.as_bytes()].concat()),
            None => bytes.extend(part.bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

#[test]
fn a_file_name_may_have_any_letter() {
    assert_eq!([r"b\303\244d.c", r"b\\303\\244d.c", "a.c"].map(unescape), ["bäd.c", "bäd.c", "a.c"]);
}
