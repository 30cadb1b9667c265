//! The text of the directive or statement that makes a call.
//!
//! The file may have changed since it was compiled, and has not been preprocessed. So the text only
//! chooses among names that the addresses bear out, and gives one by itself only as a last resort.

use std::fs;
use std::ops::Range;
use std::path::Path;

/// How many lines after a directive are taken for its region, whose variables it maps implicitly.
const REGION_LINES: usize = 40;
/// In tokens. It also bounds the nesting of parentheses.
const LONGEST_SUBSCRIPTS: usize = 48;

/// A source file.
pub struct Text {
    lines: Vec<String>,
    is_fortran: bool,
}

impl Text {
    pub fn read(path: &Path, is_fortran: bool) -> Option<Self> {
        let bytes = path.is_file().then(|| fs::read(path).ok())??;
        Some(Self::new(&String::from_utf8_lossy(&bytes), is_fortran))
    }

    fn new(text: &str, is_fortran: bool) -> Self {
        Self { lines: text.lines().map(String::from).collect(), is_fortran }
    }

    /// gfortran puts a continued directive on its last line. This finds the first.
    pub fn first_line(&self, line: u32) -> Option<u32> {
        self.statement_at(line).map(|it| it.start as u32 + 1)
    }

    /// Whether a C variable was declared without a value, and is not mentioned again until after `line`.
    pub fn is_unset(&self, name: &str, declared: u64, line: u32) -> bool {
        let lines = self
            .statement_at(line)
            .and_then(|it| self.lines.get((declared as usize).checked_sub(1)?..it.end));
        let lines = lines.unwrap_or_default().iter().filter(|it| it.contains(name));
        let mut tokens = lines.flat_map(|it| self.tokens(it)).skip_while(|it| it != name);
        tokens.find(|it| "=({:,;".contains(it)).is_some_and(|it| it == "," || it == ";")
            && tokens.all(|it| it != name)
    }

    /// The indices of a line and of those that it continues or is continued on.
    fn statement_at(&self, line: u32) -> Option<Range<usize>> {
        let lines = &self.lines;
        let at = (line as usize).checked_sub(1).filter(|&at| at < lines.len())?;
        let continues = |&next: &usize| is_continued(&lines[next - 1], &lines[next]);
        let earlier = (1..=at).rev().take_while(continues).count();
        Some(at - earlier..at + 1 + (at + 1..lines.len()).take_while(continues).count())
    }

    fn tokens(&self, line: &str) -> Vec<String> {
        let letters: Vec<_> = match self.is_fortran {
            true => before(&line.to_lowercase().replace("!$", " "), "!").chars().collect(),
            false => before(before(line, "//"), "/*").chars().collect(),
        };
        let is_word = |it: char| it.is_alphanumeric() || it == '_';
        let all = letters.chunk_by(|&a, &b| is_word(a) && is_word(b));
        all.filter(|it| !it[0].is_whitespace()).map(String::from_iter).collect()
    }
}

pub struct Statement {
    /// Names, numbers and single signs: the statement's own, and then its region's.
    tokens: Vec<String>,
    own_tokens: usize,
}

impl Statement {
    pub fn new(text: &Text, line: u32) -> Option<Self> {
        let (lines, own) = (&text.lines, text.statement_at(line)?);
        let mut tokens: Vec<_> = lines[own.clone()].iter().flat_map(|it| text.tokens(it)).collect();
        let own_tokens = tokens.len();
        tokens.extend(lines[own.end..].iter().take(REGION_LINES).flat_map(|it| text.tokens(it)));
        Some(Self { tokens, own_tokens })
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.tokens[..self.own_tokens].iter().any(|it| it == name)
    }

    /// What the clauses that copy in just these directions take sections of, such as `x` or `v.p`.
    pub fn sections(&self, to_device: bool, from_device: bool) -> Vec<String> {
        let (mut found, mut depth, mut directions, mut item) = (Vec::new(), 0_usize, None, String::new());
        let own = &self.tokens[..self.own_tokens];
        for (before, token) in own.iter().zip(own.iter().skip(1)) {
            match (depth, token.as_str()) {
                (0, "(") | (1, ":") => (directions, item) = (copies(before), String::new()),
                (1, "(" | "[") if directions == Some((to_device, from_device)) => {
                    found.push(std::mem::take(&mut item))
                }
                (1, ",") => item.clear(),
                (1, "&" | "\\" | "omp" | "acc") => {}
                (1, _) => item += token,
                _ => {}
            }
            depth = (depth + usize::from("([".contains(token))).saturating_sub(")]".contains(token).into());
        }
        found.retain(|name| name.starts_with(|it: char| it.is_alphabetic() || it == '_'));
        found
    }

    /// How soon the statement or its region has this name, other than as a member.
    pub fn distance_to(&self, name: &str) -> Option<usize> {
        let is_member = |before: &[String]| match before {
            [.., minus, greater] if minus == "-" && greater == ">" => true,
            _ => before.last().is_some_and(|it| it == "." || it == "%"),
        };
        (0..self.tokens.len()).find(|&at| self.tokens[at] == name && !is_member(&self.tokens[..at]))
    }

    /// The subscripts and lower bounds that follow `name` and `earlier` other subscripts, as far as
    /// `variable` gives their terms.
    pub fn subscripts<'a>(
        &'a self,
        name: &'a str,
        earlier: usize,
        variable: &'a dyn Fn(&str) -> Option<i64>,
    ) -> impl Iterator<Item = i64> {
        let own = &self.tokens[..self.own_tokens];
        (0..own.len()).filter(move |&at| own[at] == name).filter_map(move |at| {
            let mut rest = &own[at + 1..own.len().min(at + LONGEST_SUBSCRIPTS)];
            for _ in 0..earlier {
                let end = rest.iter().skip(1).position(|it| it == "[" || it == "]")? + 1;
                rest = (rest[0] == "[" && rest[end] == "]").then_some(&rest[end + 1..])?;
            }
            rest.split_off_first().filter(|&it| it == "[" || it == "(")?;
            Arithmetic { rest, variable }.sum()
        })
    }
}

/// Whether a clause or a map type copies to the device, and from it.
fn copies(word: &str) -> Option<(bool, bool)> {
    Some(match word.trim_start_matches("present_or_") {
        "map" | "tofrom" | "copy" | "pcopy" => (true, true),
        "to" | "copyin" | "pcopyin" => (true, false),
        "from" | "copyout" | "pcopyout" => (false, true),
        "alloc" | "create" | "pcreate" => (false, false),
        _ => return None,
    })
}

fn is_continued(line: &str, next: &str) -> bool {
    let has_sentinel = |line: &str| {
        let start = line.trim_start().get(..5).unwrap_or_default().to_lowercase();
        start.strip_prefix(['!', 'c', '*']).is_some_and(|rest| rest == "$omp" || rest == "$acc")
    };
    if !has_sentinel(line) {
        return line.trim_end().ends_with('\\');
    }
    let is_free_form = before(&line.trim_start()[5..], "!").trim_end().ends_with('&');
    let is_fixed_form =
        !next.starts_with([' ', '\t']) && next.get(5..6).is_some_and(|it| !" \t0".contains(it));
    has_sentinel(next) && (is_free_form || is_fixed_form)
}

fn before<'a>(line: &'a str, comment: &str) -> &'a str {
    line.split_once(comment).map_or(line, |it| it.0)
}

/// Reads an integer expression as far as it goes.
struct Arithmetic<'a> {
    rest: &'a [String],
    variable: &'a dyn Fn(&str) -> Option<i64>,
}

impl Arithmetic<'_> {
    fn sum(&mut self) -> Option<i64> {
        self.fold(Self::product, [("+", i64::checked_add), ("-", i64::checked_sub)])
    }

    fn product(&mut self) -> Option<i64> {
        self.fold(Self::term, [("*", i64::checked_mul), ("/", i64::checked_div)])
    }

    fn term(&mut self) -> Option<i64> {
        match self.rest.split_off_first()?.as_str() {
            "(" => self.sum().filter(|_| self.rest.split_off_first().is_some_and(|it| it == ")")),
            "-" => self.term()?.checked_neg(),
            word => word.parse().ok().or_else(|| (self.variable)(word)),
        }
    }

    fn fold(&mut self, operand: fn(&mut Self) -> Option<i64>, operators: [Operator; 2]) -> Option<i64> {
        let mut value = operand(self)?;
        while let Some((_, apply)) =
            operators.iter().find(|it| self.rest.first().is_some_and(|next| next == it.0))
        {
            self.rest = &self.rest[1..];
            value = apply(value, operand(self)?)?;
        }
        Some(value)
    }
}

type Operator = (&'static str, fn(i64, i64) -> Option<i64>);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_continued_directive_is_read_whole() {
        let free = "x = 1\n  !$omp target map(A) & ! not c\n  !$OMP map(b)\nc = 1";
        let fixed = "c$acc wait\nc$acc data copy(a,\nc$acc& b)\nc$acc update self(c)";
        let c = "x = 1;\n#pragma omp target map(a) \\\n map(b)\nc = 1;";
        for (text, line) in [free, fixed, c].into_iter().flat_map(|text| [(text, 2), (text, 3)]) {
            let file = Text::new(text, text != c);
            let statement = Statement::new(&file, line).unwrap();
            assert_eq!(file.first_line(line), Some(2));
            assert_eq!(["a", "b", "c"].map(|it| statement.mentions(it)), [true, true, text == fixed]);
        }
    }

    #[test]
    fn a_variable_is_unset_until_it_is_mentioned() {
        let text = Text::new("double *a, *b = 0, *c[2], *d;\nf(&d);\n#pragma omp target\na = 0;", false);
        assert_eq!(
            ["a", "b", "c", "d", "e"].map(|it| text.is_unset(it, 1, 3)),
            [true, false, true, false, false]
        );
    }

    #[test]
    fn sections_are_listed_by_their_direction() {
        let text = "#pragma omp target device(0) map(always, to: a[0:f(n)], s, v->p[:n][:m]) map(b[i:1]) \\\n map(from: c[:n])";
        let statement = Statement::new(&Text::new(text, false), 1).unwrap();
        let all = [(true, false), (true, true), (false, true), (false, false)]
            .map(|(to, from)| statement.sections(to, from).join(" "));
        assert_eq!(all, ["a v->p", "b", "c", ""]);
    }

    #[test]
    fn lower_bounds_are_evaluated() {
        let text = "map(x[(i + 1) * 4 - 2:n], x[:n], x[N:1], x[i / 0:1], v->x[-i:1], y[7][i:1])";
        let statement = Statement::new(&Text::new(text, false), 1).unwrap();
        let variable = |name: &str| (name == "i").then_some(3);
        assert_eq!(statement.subscripts("x", 0, &variable).collect::<Vec<_>>(), [14, -3]);
        assert_eq!(statement.subscripts("y", 1, &variable).collect::<Vec<_>>(), [3]);
    }
}
