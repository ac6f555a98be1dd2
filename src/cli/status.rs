//! `status`: the last stored report.

use super::{Exit, Reporting, print, print_json, table};
use crate::tick::{App, Outcome};

pub async fn run(app: &App, options: &Reporting) -> Result<(), Exit> {
    let (outcome, report) = match app.stored().await {
        Ok((state, _)) => (Outcome::Fine, state.report),
        Err(failed) => failed,
    };
    if options.json {
        print_json(&report);
    } else if outcome == Outcome::Fine {
        print(&if report.time.is_some() { table::render(&report) } else { "No tick has run yet.".into() });
    }
    Exit::unless_fine(outcome, report.failure())
}
