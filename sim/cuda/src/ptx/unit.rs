//! One PTX module, checked and indexed. Function bodies stay text until they are called.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::lexer::Token;
use super::parser::{Parsed, Parser, SyntaxError};
use super::syntax::{Declaration, Operand, Space, Statement};

/// What CUDA 12.9 accepts for an H100.
const NEWEST_VERSION: (u32, u32) = (8, 8);
const NEWEST_TARGET: u32 = 90;
const MAX_PARAM_BYTES: u64 = 32764;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("{unit}, line {line}: {message}")]
    Invalid { unit: String, line: usize, message: String },
    #[error(
        "{unit}: unsupported .version {}.{}; the newest is {}.{}",
        .version.0, .version.1, NEWEST_VERSION.0, NEWEST_VERSION.1
    )]
    TooNew { unit: String, version: (u32, u32) },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Linkage {
    Internal,
    Extern,
    Weak,
    Common,
    Visible,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Definition {
    Function(usize),
    Variable(usize),
    /// An `.extern .shared` array of unstated length, which names the launch's dynamic shared memory.
    DynamicShared,
}

pub(super) struct Symbol {
    pub linkage: Linkage,
    pub is_function: bool,
    pub definition: Option<Definition>,
    pub is_used: bool,
}

pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    /// Where its header starts in the text.
    pub position: usize,
    /// Where each parameter lies in a launch's argument buffer.
    pub params: Vec<Range<usize>>,
    pub max_threads: Option<u64>,
}

pub struct Variable {
    pub space: Space,
    pub size: u64,
    pub align: u64,
    /// The first bytes; the rest are zero.
    pub initial: Vec<u8>,
    pub relocations: Vec<Relocation>,
    /// The kernel in whose body it is declared, as an index in its unit.
    pub(super) kernel: Option<usize>,
}

/// The address of `symbol`, plus `addend`, belongs in these bytes of a variable.
pub struct Relocation {
    pub bytes: Range<usize>,
    pub symbol: String,
    pub addend: u64,
}

#[derive(Default)]
pub struct Unit {
    pub name: String,
    pub text: String,
    pub(super) symbols: BTreeMap<String, Symbol>,
    pub(super) functions: Vec<Function>,
    pub(super) variables: Vec<Variable>,
}

impl Unit {
    /// Checks the syntax of all of `text`, and that `is_known` accepts each opcode in it.
    pub fn scan(name: &str, text: &str, is_known: fn(&str) -> bool) -> Result<Self, SourceError> {
        let invalid = |error: SyntaxError| SourceError::Invalid {
            unit: name.into(),
            line: 1 + text[..error.position].matches('\n').count(),
            message: error.message,
        };
        let mut parser = Parser::new(text, 0);
        let version = version(&mut parser).map_err(invalid)?;
        if version > NEWEST_VERSION {
            return Err(SourceError::TooNew { unit: name.into(), version });
        }
        let unit = Self { name: name.into(), text: text.into(), ..Self::default() };
        let mut scanner = Scanner { unit, is_known, opcodes: HashSet::new() };
        target(&mut parser).and_then(|()| scanner.items(&mut parser)).map_err(invalid)?;
        Ok(scanner.unit)
    }

    /// The symbol of a variable that is declared in a function's body but outlives the call.
    pub fn hoisted_name(declaration: &Declaration) -> String {
        format!("{}@{}", declaration.name, declaration.position)
    }
}

fn version(parser: &mut Parser) -> Parsed<(u32, u32)> {
    parser.expect(".version")?;
    let numbers = parser.take(Token::Decimal, "a version")?.split_once('.');
    numbers
        .and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()))
        .ok_or_else(|| parser.error("the version is not two numbers"))
}

fn target(parser: &mut Parser) -> Parsed<()> {
    parser.expect(".target")?;
    let position = parser.position();
    let name = parser.name()?;
    let number = name.strip_prefix("sm_").and_then(|number| number.trim_end_matches('a').parse::<u32>().ok());
    if number.is_none_or(|number| number > NEWEST_TARGET) {
        let message = format!(".target {name} is not supported by this sm_{NEWEST_TARGET} device");
        return Err(SyntaxError { position, message });
    }
    while parser.eat(",") {
        parser.name()?;
    }
    Ok(())
}

struct Scanner<'a> {
    unit: Unit,
    is_known: fn(&str) -> bool,
    /// Those already checked.
    opcodes: HashSet<&'a str>,
}

impl<'a> Scanner<'a> {
    fn items(&mut self, parser: &mut Parser<'a>) -> Parsed<()> {
        let mut aliases = Vec::new();
        while !parser.at_end() {
            if parser.eat(".address_size") {
                parser.expect("64")?;
            } else if parser.eat(".alias") {
                let (position, alias) = (parser.position(), parser.name()?);
                parser.expect(",")?;
                aliases.push((position, alias, parser.name()?));
                parser.expect(";")?;
            } else if !parser.skip_annotation()? {
                self.item(parser)?;
            }
        }
        // An alias may come before the body that it names.
        aliases.into_iter().try_for_each(|(position, alias, original)| {
            self.alias(alias, original).map_err(|message| SyntaxError { position, message })
        })
    }

    fn item(&mut self, parser: &mut Parser<'a>) -> Parsed<()> {
        use Linkage::*;
        let linkage = [(".extern", Extern), (".visible", Visible), (".weak", Weak), (".common", Common)]
            .into_iter()
            .find_map(|(directive, linkage)| parser.eat(directive).then_some(linkage))
            .unwrap_or(Internal);
        if parser.at(".entry") || parser.at(".func") {
            self.function(parser, linkage)
        } else if parser.at_declaration() {
            parser.declarations(|declaration| self.variable(declaration.name, &declaration, linkage, None))
        } else {
            Err(parser.expected("a declaration"))
        }
    }

    fn function(&mut self, parser: &mut Parser<'a>, linkage: Linkage) -> Parsed<()> {
        let position = parser.position();
        let error = |message| SyntaxError { position, message };
        let header = parser.header()?;
        if parser.eat(";") {
            return self.declare(header.name, linkage, true, None).map_err(error);
        }
        let mut end = 0_u64;
        let params = Vec::from_iter(header.params.iter().map(|param| {
            let start = end.next_multiple_of(param.align);
            end = start + param.size.unwrap_or(0);
            start as usize..end as usize
        }));
        if end > MAX_PARAM_BYTES {
            return Err(error(format!("the parameters of '{}' exceed {MAX_PARAM_BYTES} bytes", header.name)));
        }
        let index = self.unit.functions.len();
        self.declare(header.name, linkage, true, Some(Definition::Function(index))).map_err(error)?;
        let (name, is_kernel, max_threads) = (header.name.into(), header.is_kernel, header.max_threads);
        self.unit.functions.push(Function { name, is_kernel, position, params, max_threads });
        parser.body(|statement| self.statement(statement, is_kernel.then_some(index)))
    }

    fn statement(&mut self, statement: Statement<'a>, kernel: Option<usize>) -> Parsed<()> {
        match statement {
            Statement::Declaration(declaration)
                if matches!(declaration.space, Space::Shared | Space::Const | Space::Global) =>
            {
                self.variable(&Unit::hoisted_name(&declaration), &declaration, Linkage::Internal, kernel)?;
            }
            Statement::Instruction(instruction) => {
                if self.opcodes.insert(instruction.opcode) && !(self.is_known)(instruction.opcode) {
                    let message =
                        format!("instruction '{}' is unknown or not implemented", instruction.opcode);
                    return Err(SyntaxError { position: instruction.position, message });
                }
                instruction.operands.iter().for_each(|operand| self.note_uses(operand));
            }
            _ => {}
        }
        Ok(())
    }

    fn note_uses(&mut self, operand: &Operand) {
        operand.for_each_leaf(&mut |leaf| {
            if let Operand::Name { name, .. } | Operand::Generic { name, .. } = *leaf
                && !name.starts_with('%')
                && let Some(symbol) = self.unit.symbols.get_mut(name)
            {
                symbol.is_used = true;
            }
        });
    }

    fn variable(
        &mut self,
        name: &str,
        declaration: &Declaration,
        linkage: Linkage,
        kernel: Option<usize>,
    ) -> Parsed<()> {
        let error = |message| SyntaxError { position: declaration.position, message };
        let &Declaration { space, size, align, .. } = declaration;
        if !matches!(space, Space::Shared | Space::Const | Space::Global) {
            return Err(error(format!("'{name}' must be declared inside a function")));
        }
        if linkage == Linkage::Extern {
            let dynamic = (space == Space::Shared && size.is_none()).then_some(Definition::DynamicShared);
            return self.declare(name, linkage, false, dynamic).map_err(error);
        }
        let (initial, relocations) = initial_value(declaration);
        let size = size.unwrap_or(initial.len() as u64);
        if initial.len() as u64 > size || (space == Space::Shared && !initial.is_empty()) {
            return Err(error(format!("'{name}' cannot hold its initialiser")));
        }
        let definition = Definition::Variable(self.unit.variables.len());
        self.declare(name, linkage, false, Some(definition)).map_err(error)?;
        for Relocation { symbol, .. } in &relocations {
            let declared = self.unit.symbols.get_mut(symbol);
            declared.ok_or_else(|| error(format!("'{symbol}' is not declared")))?.is_used = true;
        }
        self.unit.variables.push(Variable { space, size, align, initial, relocations, kernel });
        Ok(())
    }

    fn alias(&mut self, alias: &str, original: &str) -> Result<(), String> {
        let definition = self.unit.symbols.get(original).and_then(|symbol| symbol.definition);
        match (self.unit.symbols.get(alias), definition) {
            (Some(declared), Some(Definition::Function(_))) => {
                let linkage =
                    if declared.linkage == Linkage::Extern { Linkage::Visible } else { declared.linkage };
                self.declare(alias, linkage, true, definition)
            }
            _ => Err(format!("'{alias}' must be declared, and '{original}' a function of this module")),
        }
    }

    fn declare(
        &mut self,
        name: &str,
        linkage: Linkage,
        is_function: bool,
        definition: Option<Definition>,
    ) -> Result<(), String> {
        let fresh = Symbol { linkage, is_function, definition: None, is_used: false };
        let symbol = self.unit.symbols.entry(name.into()).or_insert(fresh);
        match (symbol.definition, definition) {
            _ if symbol.is_function != is_function => {
                return Err(format!("'{name}' is declared as both a function and a variable"));
            }
            (_, None) | (Some(_), Some(Definition::DynamicShared)) => {}
            (None, Some(_)) => (symbol.linkage, symbol.definition) = (linkage, definition),
            (Some(_), Some(_)) => return Err(format!("'{name}' is defined twice")),
        }
        Ok(())
    }
}

fn initial_value(declaration: &Declaration) -> (Vec<u8>, Vec<Relocation>) {
    let (mut bytes, mut relocations) = (Vec::new(), Vec::new());
    let size = declaration.ty.size() as usize;
    let mut append = |element: &Operand| {
        let mut bits = 0;
        match *element {
            Operand::Literal(literal) => bits = literal.bits(declaration.ty),
            // Only global and constant variables can be named here, and their addresses are generic.
            Operand::Name { name, offset, .. } | Operand::Generic { name, offset } => {
                let place = bytes.len()..bytes.len() + size;
                relocations.push(Relocation { bytes: place, symbol: name.into(), addend: offset });
            }
            _ => unreachable!("other operands are not leaves"),
        }
        bytes.extend(&bits.to_le_bytes()[..size]);
    };
    declaration.initializer.iter().for_each(|initializer| initializer.for_each_leaf(&mut append));
    (bytes, relocations)
}
