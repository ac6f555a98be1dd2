//! A report as a table for the terminal.

use crate::report::Report;
use crate::words::one_line;

pub fn render(report: &Report) -> String {
    let number = |value: Option<u64>| value.map_or_else(|| "?".into(), |value| value.to_string());
    let mut rows = vec![["SCALER", "DEPTH", "CURRENT", "READY", "DESIRED", "ACTION", "REASON"].map(String::from)];
    rows.extend(report.scalers.iter().map(|row| {
        let [current, ready, desired] = [row.current, row.ready, row.desired].map(|count| number(count.map(u64::from)));
        [
            one_line(&row.name, 64),
            number(row.depth),
            current,
            ready,
            desired,
            row.action.code().into(),
            row.reason.code().into(),
        ]
    }));
    let rows = align(&rows);

    let mut lines = Vec::new();
    lines.extend(report.time.map(|time| format!("Tick at {time}")));
    if !report.scalers.is_empty() {
        lines.push(format!("{}WHY", rows[0]));
    }
    for (cells, row) in rows[1..].iter().zip(&report.scalers) {
        lines.push(format!("{cells}{}", one_line(&row.message, 2000)));
        lines.extend(row.error.iter().map(|error| format!("  error: {}", one_line(error, 4000))));
        lines.extend(row.warnings.iter().map(|warning| format!("  warning: {}", one_line(warning, 2000))));
    }
    lines.extend(report.warnings.iter().map(|warning| format!("warning: {}", one_line(warning, 2000))));
    lines.join("\n")
}

/// Pads each column to its widest cell.
pub fn align<const N: usize>(rows: &[[String; N]]) -> Vec<String> {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.iter().map(|row| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect()).collect()
}
