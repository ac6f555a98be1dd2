//! The status page: one document with no script and no outside asset. `maud` escapes every value.

use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Status;
use crate::display::format::{count, figure, span};
use crate::display::plot::Frame;
use crate::state::history::{History, Sample};
use crate::state::report::{Identity, ScalerReport};
use crate::time::Time;

/// With more scalers than this, only failing ones start open, and the page does not reload, which would close the others.
const MAX_OPEN: usize = 5;

pub fn render(status: &Status) -> String {
    let report = &status.report;
    let mut rows: Vec<&ScalerReport> = report.scalers.iter().collect();
    rows.sort_by_key(|row| (row.error.is_none(), row.warnings.is_empty()));
    let (failing, few) = (rows.iter().filter(|row| row.error.is_some()).count(), rows.len() <= MAX_OPEN);
    let now = report.time.map_or(Time::default(), Time::from);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if few { meta http-equiv="refresh" content="15"; }
                link rel="icon" href="data:,";
                title { @if status.stale { "STALE · " } @else if failing > 0 { (failing) " failing · " } "queue-scaler" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "queue-scaler" }
                @if let Some(warning) = status.stale_warning() { p.alarm role="alert" { "Stale. " (warning) } }
                @if let Some(error) = &report.error { p.error role="alert" { (error) } }
                @if let Some((time, age)) = report.time.zip(status.age_seconds) {
                    p { (count(rows.len() as u64, "scaler")) ", " (failing) " failing. Last tick " (span(Duration::from_secs(age))) " ago, at " (time) "." }
                } @else if report.error.is_none() {
                    p.warning { "No tick has run yet." }
                }
                @if let Some(who) = &report.identity { p.soft { (identity(who)) } }
                @for warning in &report.warnings { p.warning { (warning) } }
                @for (index, row) in rows.iter().enumerate() {
                    (scaler(row, status.histories.get(&row.name), now, few || index < failing.min(MAX_OPEN)))
                }
            }
        }
    };
    page.into_string()
}

fn identity(who: &Identity) -> String {
    if who.client_id.is_none() && who.principal_id.is_none() {
        return format!("Identity source: {}. No token is in use.", who.source);
    }
    format!("Acting as {who}.")
}

fn scaler(row: &ScalerReport, history: Option<&History>, now: Time, open: bool) -> Markup {
    html! {
        details.failing[row.error.is_some()] open[open] {
            summary {
                span.name { (row.name) }
                span.figures {
                    span { "depth " b { (figure(row.depth)) } }
                    span { "requested " b { (figure(row.current)) @if row.desired.is_some() && row.desired != row.current { " → " (figure(row.desired)) } } }
                    span { "ready " b { (figure(row.ready)) } }
                }
                code { (row.reason.code()) }
            }
            p { (row.message) "." }
            @if let Some(error) = &row.error { p.error { (error) } }
            @for warning in &row.warnings { p.warning { (warning) } }
            @if let Some(history) = history {
                (chart(&history.samples, now))
                @if !history.changes.is_empty() {
                    h2 { "Latest changes" }
                    ol {
                        @for change in history.changes.iter().rev() {
                            li { time { (change.at) } " " b { (change.from) " → " (change.to) } " " span { (change.message) } }
                        }
                    }
                }
            }
            @if let Some(target) = &row.target { p.soft { "Target: " (target) } }
        }
    }
}

/// Draws depth and replicas over time. Each line has its own vertical scale, whose peak the caption gives.
fn chart(samples: &[Sample], now: Time) -> Markup {
    let Some(Sample(start, ..)) = samples.first() else { return html! {} };
    let length = now.since(*start);
    let line = |value: fn(&Sample) -> Option<u64>| {
        let peak = samples.iter().filter_map(value).max();
        // The margin gives the newest sample some width.
        let frame = Frame {
            width: 600.0,
            height: 100.0,
            x_max: length.as_secs_f64() * 1.03 + 1.0,
            y_max: peak.unwrap_or(0) as f64,
        };
        (
            frame.steps(
                samples
                    .iter()
                    .map(|sample| (sample.0.since(*start).as_secs_f64(), value(sample).map(|value| value as f64))),
            ),
            figure(peak),
        )
    };
    let ((depth, peak_depth), (replicas, peak_replicas)) =
        (line(|sample| sample.1), line(|sample| sample.2.map(u64::from)));
    html! {
        figure {
            svg viewBox="0 -3 600 106" preserveAspectRatio="none" role="img" aria-label="Depth and replicas over time" {
                path.replicas d=(replicas) {}
                path.depth d=(depth) {}
            }
            figcaption {
                span.depth { "┄ depth, peak " (peak_depth) }
                span.replicas { "━ replicas, peak " (peak_replicas) }
                span.soft { "last " (span(length)) }
            }
        }
    }
}
