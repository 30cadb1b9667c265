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
            Some(file.take(Token::String, "a name").ok()?.trim_matches('"').into())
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
