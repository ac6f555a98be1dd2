//! Reads a trace as people export it: a time and a count per row, or one time per message.

use super::arrivals::Bucket;
use super::moment;
use crate::display::format::one_line;
use crate::settings::whole;

const MAX_ROWS: usize = 2_000_000;
const MAX_COLUMNS: usize = 100;
const MAX_TITLE_ROWS: usize = 30;
const TIME_WORDS: [&str; 6] = ["time", "second", "date", "minute", "hour", "epoch"];
const COUNT_WORDS: [&str; 7] = ["message", "count", "arrival", "request", "value", "total", "sum"];

pub struct Trace {
    /// In order, from second zero.
    pub buckets: Vec<Bucket>,
    /// The Unix time of second zero, if the file has timestamps.
    pub began: Option<f64>,
}

struct Row {
    line: usize,
    cells: Vec<String>,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn error(&self, column: usize, why: &str) -> String {
        format!("line {}: \"{}\" {why}", self.line, one_line(self.cell(column), 60))
    }
}

pub fn parse(text: &str) -> Result<Trace, String> {
    let delimiter = delimiter(text);
    let mut rows = rows(text, delimiter)?;
    let time_of = |cell: &str| moment::parse(cell, delimiter == b';');
    // A title may hold a date, but it does not fill as many columns as the data does.
    let filled = |row: &Row| row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let is_data = |row: &Row| {
        row.cells.iter().filter(|cell| time_of(cell).is_some()).count()
            >= rows.get(rows.len() / 2).map_or(1, filled).min(2)
    };
    let first = rows.iter().take(MAX_TITLE_ROWS).position(is_data);
    let first = first.ok_or_else(|| {
        format!(
            "line {}: no row of data starts here. Give a time and a count per row, such as 0,12",
            rows.first().map_or(1, |row| row.line)
        )
    })?;
    // A first row with one bad cell must get its error, not pass for a header.
    let is_broken_data =
        |row: &&Row| row.cells.len() >= filled(&rows[first]) && row.cells.iter().any(|cell| time_of(cell).is_some());
    let first = first - rows[..first].iter().rev().take_while(is_broken_data).count();
    let header = rows.drain(..first).next_back();
    // Exports that were joined repeat their header, and reports end with a total.
    rows.retain(|row| {
        header.as_ref().is_none_or(|header| header.cells != row.cells) && !row.cell(0).to_lowercase().contains("total")
    });
    let (time_column, count_column) = columns(header.as_ref(), &rows)?;

    let not_a_time = "is not a time; write seconds, or a timestamp such as 2026-02-01T08:00:00Z";
    let moment = |row: &Row| {
        time_of(row.cell(time_column)).unwrap_or(Err(not_a_time)).map_err(|why| row.error(time_column, why))
    };
    let moments = rows.iter().map(moment).collect::<Result<Vec<_>, _>>()?;
    let seconds = moment::resolve(&moments).map_err(|(index, why)| rows[index].error(time_column, why))?;
    let heading = header.as_ref().map_or("", |header| header.cell(time_column));
    let unit = if let moment::Moment::Number(_) = moments[0] {
        unit(heading, &seconds).map_err(|why| rows[0].error(time_column, why))?
    } else {
        1.0
    };
    let count_of =
        |row: &Row| count_column.map_or(Ok(1), |column| count(row.cell(column)).map_err(|why| row.error(column, &why)));
    let mut points = rows
        .iter()
        .zip(seconds)
        .map(|(row, time)| Ok((time * unit, count_of(row)?, row)))
        .collect::<Result<Vec<_>, String>>()?;
    points.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut gaps: Vec<f64> = points.windows(2).map(|pair| pair[1].0 - pair[0].0).collect();
    if let Some(index) = gaps.iter().position(|gap| *gap == 0.0).filter(|_| count_column.is_some()) {
        return Err(points[index + 1].2.error(
            time_column,
            &format!("is also the time of line {}; give each time once, in UTC", points[index].2.line),
        ));
    }
    // A bucket lasts no longer than the usual gap between rows, because rows that are left out stand for quiet time.
    gaps.sort_by(f64::total_cmp);
    let usual = count_column.map_or(0.0, |_| gaps.get(gaps.len() / 4).copied().unwrap_or(1.0));
    let start = points[0].0;
    let bucket = |(index, (time, count, _)): (usize, &(f64, u32, &Row))| {
        let seconds = points.get(index + 1).map_or(usual, |next| usual.min(next.0 - time));
        Bucket { start: time - start, seconds, count: (*count).into() }
    };
    Ok(Trace { buckets: points.iter().enumerate().map(bucket).collect(), began: (start > 1e8).then_some(start) })
}

/// Finds the separator from the last rows, because a title may hold any punctuation. The comma is tried after the
/// others, because it may be a decimal mark.
fn delimiter(text: &str) -> u8 {
    let data = || {
        text.lines().rev().filter(|line| line.contains(|c: char| c.is_ascii_digit()) && !line.starts_with('#')).take(9)
    };
    let in_most = |mark: char| {
        data().filter(|line| line.trim().split('"').step_by(2).any(|bare| bare.contains(mark))).count() * 2
            > data().count()
    };
    let marks = if in_most(':') { "\t;|," } else { "\t;|, " };
    marks.chars().find(|mark| in_most(*mark)).map_or(b'\t', |mark| mark as u8)
}

fn rows(text: &str, delimiter: u8) -> Result<Vec<Row>, String> {
    let mut rows = Vec::new();
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut record, mut line, mut counted) = (csv::StringRecord::new(), 1, 0);
    while reader.read_record(&mut record).map_err(|error| error.to_string())? {
        // The reader's own line numbers leave out the blank lines before a row.
        let read = &text.as_bytes()[..reader.position().byte() as usize];
        let end = read.trim_ascii_end().len().max(counted);
        line += read[counted..end].iter().filter(|byte| **byte == b'\n').count();
        counted = end;
        let cells = record
            .iter()
            .map(|cell| crate::settings::tidy(cell).to_owned())
            .filter(|cell| delimiter != b' ' || !cell.is_empty());
        let row = Row { line, cells: cells.take(MAX_COLUMNS + 1).collect() };
        if rows.len() >= MAX_ROWS || row.cells.len() > MAX_COLUMNS {
            return Err(format!(
                "line {line}: a trace has at most {MAX_ROWS} rows and {MAX_COLUMNS} columns; count the messages into longer buckets"
            ));
        }
        // A comment needs a space after its `#`, so that a spreadsheet's `#VALUE!` is reported as a bad cell.
        let is_remark = row.cell(0) == "#" || ["# ", "```"].iter().any(|mark| row.cell(0).starts_with(mark));
        if !is_remark && row.cells.iter().any(|cell| !cell.is_empty()) {
            rows.push(row);
        }
    }
    Ok(rows)
}

/// The column of times, and that of counts if there is one.
fn columns(header: Option<&Row>, rows: &[Row]) -> Result<(usize, Option<usize>), String> {
    let first = rows.first().ok_or("the file has no row of data")?;
    let used: Vec<usize> =
        (0..MAX_COLUMNS).filter(|column| rows.iter().any(|row| !row.cell(*column).is_empty())).collect();
    let says = |column: usize, words: &[&str]| {
        header.is_some_and(|header| words.iter().any(|word| header.cell(column).to_lowercase().contains(word)))
    };
    let only = |test: &dyn Fn(usize) -> bool| {
        Some(used.iter().copied().filter(|column| test(*column)).collect::<Vec<_>>())
            .filter(|found| found.len() == 1)
            .map(|found| found[0])
    };
    let stamped = |column| {
        matches!(
            moment::parse(first.cell(column), false),
            Some(Ok(moment::Moment::Stamp(_) | moment::Moment::Either(..)))
        )
    };
    let time = only(&stamped).or_else(|| only(&|column| says(column, &TIME_WORDS) && !says(column, &COUNT_WORDS)));
    let count = only(&|column| Some(column) != time && says(column, &COUNT_WORDS));
    match (used.as_slice(), time, count) {
        ([_], Some(time), _) if !(0..MAX_COLUMNS).any(|column| column != time && says(column, &COUNT_WORDS)) => {
            Ok((time, None))
        }
        (_, Some(time), Some(count)) => Ok((time, Some(count))),
        (&[left, right], _, _) if time == Some(right) || count == Some(left) => Ok((right, Some(left))),
        (&[left, right], _, _) => Ok((left, Some(right))),
        _ => Err(format!(
            "line {}: which column is the time, and which the count? Head them `time` and `messages`",
            header.unwrap_or(first).line
        )),
    }
}

/// Reads a count of messages, which spreadsheets also write as `1 200` or `1.2E+03`.
fn count(cell: &str) -> Result<u32, String> {
    let cell: String = cell.split_whitespace().collect();
    let spelled_out = cell
        .contains(['e', 'E'])
        .then(|| cell.replace(',', ".").parse::<f64>().ok())
        .flatten()
        .filter(|count| count.fract() == 0.0);
    whole(&spelled_out.map_or(cell, |count| count.to_string()), 0, u32::MAX)
}

/// Seconds per unit of a column of plain numbers.
fn unit(heading: &str, numbers: &[f64]) -> Result<f64, &'static str> {
    let heading = heading.to_lowercase();
    let has = |words: &[&str]| heading.split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word));
    let days_since_1900 = numbers.iter().all(|number| (36_000.0..60_000.0).contains(number));
    match () {
        () if has(&["ms", "millis", "millisecond", "milliseconds"]) || numbers[0] > 1e11 => Ok(0.001),
        () if has(&["min", "minute", "minutes"]) => Ok(60.0),
        () if has(&["hour", "hours"]) => Ok(3600.0),
        () if days_since_1900 && !has(&["second", "seconds"]) => {
            Err("may be a spreadsheet's day number; format the column as a date, or head it `second`")
        }
        () => Ok(1.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exports_of_one_trace_all_read_the_same() {
        let expected =
            [(0.0, 3), (60.0, 0), (120.0, 1200)].map(|(start, count)| Bucket { start, seconds: 60.0, count });
        for text in [
            "second,messages\n0,3\n60,0\n120,1200\n",
            "0;3\r\n60;0,0\r\n\r\n;\r\n120;1200",
            "Orders, exported 2026-02-01\n\nminute\tn\n0\t3\n1\t0\n2\t1200\nTotal\t1203\n",
            "sep=;\n\"Count\";\"Time\";\n\"1200\";\"13.02.2026 08:02\";\n0;13.02.2026 08:01;\n3;13.02.2026 08:00;",
            "id,timestamp [UTC],queue,message count\n1,2026-02-01T08:00:00Z,a,3\n2,2026-02-01T09:01:00+01:00,a,0\n3,2026-02-01 08:02:00,a,1200.0",
            "\"2/13/2026, 11:59:00.000 PM\",3\n\"2/14/2026, 12:00:00.000 AM\",0\n\"2/14/2026, 12:01:00.000 AM\",1200",
            "13 Feb 2026 08:00\t3E+00\n13-Feb-2026 08:01\t0\nFebruary 13, 2026 8:02 AM\t1 200",
            "# a comment\n1800000000000   3\n1800000060000   0\n1800000120000 1200",
        ] {
            assert_eq!(parse(text).map(|trace| trace.buckets), Ok(expected.into()), "{text}");
        }
    }

    #[test]
    fn one_time_per_row_is_one_message_each_and_missing_rows_are_quiet() {
        let events = parse("2026-02-01 08:00:00\n2026-02-01 08:00:00\n2026-02-01 08:00:01.5").unwrap();
        assert_eq!(
            events.buckets.iter().map(|bucket| (bucket.start, bucket.count)).collect::<Vec<_>>(),
            [(0.0, 1), (0.0, 1), (1.5, 1)]
        );
        assert_eq!(events.began, Some(1769932800.0));
        assert!(parse("0,1\n10,1\n500,1\n510,1").unwrap().buckets.iter().all(|bucket| bucket.seconds == 10.0));
    }

    #[test]
    fn what_is_wrong_or_ambiguous_gets_an_error_with_its_line() {
        for (text, expected) in [
            (
                "time,n\n\n01/02/2026 08:00,1\n01/02/2026 08:01,1",
                "line 3: \"01/02/2026 08:00\" may be day first or month first",
            ),
            ("0;1\r\n60;1.200\r\n", "line 2: \"1.200\" is ambiguous"),
            ("0;1\n1.200;1", "line 2: \"1.200\" may be a fraction or a thousand"),
            ("0,1\n60,\n120,1", "line 2: \"\" is not a whole number"),
            ("0,1\n60,-4", "line 2: \"-4\""),
            ("0,x\n60,4\n120,4", "line 1: \"x\" is not a whole number"),
            ("second,messages\n,3\n60,4\n120,4", "line 2: \"\" is not a time"),
            ("second,messages\n#VALUE!,3\n60,4\n120,4", "line 2: \"#VALUE!\" is not a time"),
            ("second,messages\n0,\n60,", "line 1: which column"),
            ("time,n\n46066.5,1\n46066.6,1", "line 2: \"46066.5\" may be a spreadsheet's day number"),
            ("0,1\n0,2", "line 2: \"0\" is also the time of line 1"),
            ("0,1\n2026-02-01,2", "line 2: \"2026-02-01\" mixes"),
            ("a,b,c\n0,1,2", "line 1: which column"),
            ("5\n7\n2", "line 1: which column"),
            ("", "line 1: no row of data"),
        ] {
            let error = parse(text).map(|trace| trace.buckets).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
