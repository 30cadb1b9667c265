//! From a kernel's symbol to the source function that holds its region.

use cpp_demangle::Symbol;

use super::source::{self, Place};

/// Such as `solve #2 at solver.c:40`.
pub fn title(kernel: &str, place: Option<&Place>) -> String {
    let region = region_number(kernel).map(|number| format!(" #{number}")).unwrap_or_default();
    source_function(kernel) + &region + &source::at(place)
}

/// GCC appends `._omp_fn.N` to the function's symbol, and for PTX writes `$` for each dot.
pub fn source_function(kernel: &str) -> String {
    let symbol = kernel.split(['.', '$']).next().unwrap_or(kernel);
    if symbol == "MAIN__" {
        "main program".into()
    } else if let Some((module, procedure)) =
        symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_"))
    {
        format!("{module}::{procedure}")
    } else {
        // The demangler would also take a C function such as `f` for the name of a type.
        let cpp = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()?.demangle().ok());
        cpp.flatten().unwrap_or_else(|| symbol.into())
    }
}

/// Tells the regions of one function apart. GCC counts all of a file's parallel constructs.
pub fn region_number(kernel: &str) -> Option<u32> {
    kernel.split(['.', '$']).skip_while(|&part| part != "_omp_fn").nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_gets_its_own_spelling() {
        for (kernel, function, region) in [
            ("main$_omp_fn$0", "main", Some(0)),
            ("f._omp_fn.12", "f", Some(12)),
            ("step.constprop.0._omp_fn.1.lto_priv.0", "step", Some(1)),
            ("_ZN4grid5scaleIdEEvPT_i$_omp_fn$3", "void grid::scale<double>(double*, int)", Some(3)),
            ("__heat_MOD_relax._omp_fn.2", "heat::relax", Some(2)),
            ("MAIN__$_omp_fn$0", "main program", Some(0)),
            ("_Zbroken", "_Zbroken", None),
        ] {
            assert_eq!((&*source_function(kernel), region_number(kernel)), (function, region));
        }
    }
}
