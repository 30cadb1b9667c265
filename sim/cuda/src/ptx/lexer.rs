//! PTX tokens.

use logos::Logos;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Logos)]
#[logos(skip r"[ \t\r\n\f]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*[^*]*\*+([^/*][^*]*\*+)*/")]
pub enum Token {
    #[regex(r"[A-Za-z_$%][A-Za-z0-9_$]*")]
    Name,
    /// A directive, type, modifier or vector component. It needs no space before it.
    #[regex(r"\.[A-Za-z_][A-Za-z0-9_]*(::[A-Za-z0-9_]+)*")]
    Dotted,
    #[regex(r"(0[xX][0-9A-Fa-f]+|0[bB][01]+|[0-9]+)U?")]
    Integer,
    #[regex(r"0[fF][0-9A-Fa-f]{8}|0[dD][0-9A-Fa-f]{16}")]
    FloatBits,
    #[regex(r"[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+")]
    Decimal,
    #[regex(r#""([^"\\\n]|\\.)*""#)]
    String,
    #[regex(r"[-+,;:=@!|<>(){}\[\]]")]
    Punctuation,
    Invalid,
    End,
}
