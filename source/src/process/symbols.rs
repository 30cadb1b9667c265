//! Symbol tables, and the names that users gave to what is in them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use cpp_demangle::DemangleOptions;
use object::{Object, ObjectSymbol, SymbolKind};

use super::elf::Elf;

pub struct Symbol {
    pub extent: Range<u64>,
    pub name: &'static str,
    pub is_data: bool,
    is_global: bool,
}

#[derive(Default)]
pub struct Symbols {
    /// In order of address. Of those that overlap, only the first and widest is here.
    outermost: Vec<Symbol>,
    globals: OnceLock<HashMap<&'static str, u64>>,
}

impl Symbols {
    pub fn new(elf: &Elf, bias: u64) -> Self {
        let file = if elf.file.symbol_table().is_some() { &elf.file } else { elf.debug_file() };
        let all = file.symbols().chain(elf.file.dynamic_symbols());
        let all = all.filter(|it| it.is_definition() && it.size() > 0 && it.kind() != SymbolKind::Tls);
        let all = all.filter_map(|it| {
            let start = it.address().wrapping_add(bias);
            let (extent, name) = (start..start.checked_add(it.size())?, it.name().ok()?.split('@').next()?);
            Some(Symbol { extent, name, is_data: it.kind() == SymbolKind::Data, is_global: it.is_global() })
        });
        let mut outermost: Vec<_> = all.collect();
        outermost.sort_by_key(|it| (it.extent.start, !it.extent.end, !it.is_global, it.name.len()));
        outermost.dedup_by(|next, kept| {
            let overlaps = next.extent.start < kept.extent.end;
            if overlaps {
                kept.extent.end = kept.extent.end.max(next.extent.end);
            }
            overlaps
        });
        Self { outermost, globals: OnceLock::new() }
    }

    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let after = self.outermost.partition_point(|it| it.extent.start <= address);
        self.outermost[..after].last().filter(|it| it.extent.contains(&address))
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        let globals = self.outermost.iter().filter(|it| it.is_global).map(|it| (it.name, it.extent.start));
        self.globals.get_or_init(|| globals.collect()).get(name).copied()
    }
}

/// Without parameters, and without the suffixes of GCC's clones and outlined regions.
pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.split('.').next().unwrap_or(symbol);
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp = || cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok();
    let fortran = || Some(symbol.strip_prefix("__")?.split_once("_MOD_")?.1.into());
    symbol.starts_with("_Z").then(cpp).flatten().or_else(fortran).unwrap_or_else(|| symbol.into())
}

/// `None` for the data that GCC makes for itself.
pub fn variable_name(symbol: &str) -> Option<String> {
    // A static in a function gets a number, so a temporary, which is named with one, has two.
    let (stem, number) = symbol.split_once('.').unwrap_or((symbol, "0"));
    let is_numbered_once = number.bytes().all(|it| it.is_ascii_digit()) || number.starts_with("lto_priv");
    let is_table = ["_ZT", "_ZG", "CSWTCH"].iter().any(|prefix| stem.starts_with(prefix));
    Some(demangle(stem))
        .filter(|name| is_numbered_once && !is_table && !name.is_empty() && !name.starts_with("__"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_in_the_source() {
        assert_eq!(demangle("_ZN6StreamIdE3runEi._omp_fn.0"), "Stream<double>::run");
        assert_eq!(demangle("__grid_MOD_step.constprop.0"), "step");
        for (symbol, name) in
            [("d", "d"), ("res.6", "res"), ("__grid_MOD_u", "u"), ("_ZN4mesh1uE", "mesh::u")]
        {
            assert_eq!(variable_name(symbol).as_deref(), Some(name));
        }
        for symbol in [".omp_data_kinds.22.5", "A.3.1", "__m_MOD___vtab_m_Box", "_ZTV4Mesh", "CSWTCH.4"] {
            assert_eq!(variable_name(symbol), None);
        }
    }
}
