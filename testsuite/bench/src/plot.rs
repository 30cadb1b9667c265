//! A comparison as an SVG bar chart.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::table::Comparison;

const LABEL_WIDTH: f64 = 270.0;
const BAR_WIDTH: f64 = 360.0;
const WIDTH: f64 = LABEL_WIDTH + BAR_WIDTH + 90.0;
const TOP: f64 = 56.0;
const BAR_HEIGHT: f64 = 12.0;
const ROW_HEIGHT: f64 = 2.0 * BAR_HEIGHT + 8.0;
const SERIES: [(&str, &str); 2] = [("stock plugin", "#9aa0a6"), ("gompx", "#1a73e8")];

/// Rows span orders of magnitude, so each has a scale of its own, and every bar shows its value.
pub fn write(path: &Path, comparison: &Comparison) -> Result<()> {
    let mut shapes = vec![text(10.0, 20.0, r#"font-weight="bold""#, &comparison.title)];
    for (x, (name, colour)) in [LABEL_WIDTH, LABEL_WIDTH + 120.0].into_iter().zip(SERIES) {
        shapes.push(bar(x, 32.0, BAR_HEIGHT, colour, name));
    }
    let mut y = TOP;
    for row in &comparison.rows {
        let [Some(stock), Some(gompx)] = row.contenders.each_ref().map(|samples| samples.median()) else {
            continue;
        };
        shapes.push(text(LABEL_WIDTH - 8.0, y + BAR_HEIGHT + 4.0, r#"text-anchor="end""#, &row.label));
        let scale = BAR_WIDTH / stock.max(gompx).max(f64::MIN_POSITIVE * BAR_WIDTH);
        for ((value, top), (_, colour)) in [(stock, y), (gompx, y + BAR_HEIGHT)].into_iter().zip(SERIES) {
            shapes.push(bar(LABEL_WIDTH, top, value * scale, colour, &(comparison.unit)(value)));
        }
        y += ROW_HEIGHT;
    }
    let svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"#,
        shapes.join("\n")
    );
    fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))
}

fn bar(x: f64, y: f64, width: f64, colour: &str, caption: &str) -> String {
    let caption = text(x + width + 4.0, y + BAR_HEIGHT - 2.0, r#"font-size="11""#, caption);
    format!(r#"<rect x="{x}" y="{y}" width="{width:.1}" height="{BAR_HEIGHT}" fill="{colour}"/>{caption}"#)
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    let content = content.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y}" {attributes}>{content}</text>"#)
}
