//! Columns, sizes and times, as a report shows them.

use std::fmt;

/// Writes nothing without rows. Columns from `numbers_from` on are aligned to the right, except the last.
pub fn write<const N: usize>(
    out: &mut fmt::Formatter,
    header: [&str; N],
    numbers_from: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    let rows = Vec::from_iter([header.map(String::from)].into_iter().chain(rows));
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    writeln!(out)?;
    for row in &rows {
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            match column {
                _ if column == N - 1 => writeln!(out, "  {cell}")?,
                _ if column < numbers_from => write!(out, "  {cell:width$}")?,
                _ => write!(out, "  {cell:>width$}")?,
            }
        }
    }
    Ok(())
}

pub fn size(bytes: u64) -> String {
    scaled(bytes, 1024, &["B", "KiB", "MiB", "GiB", "TiB"])
}

pub fn time(nanos: u64) -> String {
    scaled(nanos, 1000, &["ns", "us", "ms", "s"])
}

fn scaled(value: u64, step: u64, units: &[&str]) -> String {
    match value.max(1).ilog(step).min(units.len() as u32 - 1) {
        0 => format!("{value} {}", units[0]),
        power => format!("{:.1} {}", value as f64 / step.pow(power) as f64, units[power as usize]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_follow_the_value() {
        assert_eq!([0, 1023, 1536, 3 << 30].map(size), ["0 B", "1023 B", "1.5 KiB", "3.0 GiB"]);
        assert_eq!([999, 1_250_000, 7_200_000_000_000].map(time), ["999 ns", "1.2 ms", "7200.0 s"]);
    }
}
