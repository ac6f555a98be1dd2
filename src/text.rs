//! Text files as Windows tools and spreadsheets save them.

use std::io::Read;
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub fn read(path: &Path, max_mib: u64) -> Result<String, String> {
    let (mut bytes, max_bytes) = (Vec::new(), max_mib << 20);
    let read = std::fs::File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {}: {error}", path.display()))? as u64 > max_bytes {
        return Err(format!("{} is over the limit of {max_mib} MiB for such a file", path.display()));
    }
    Ok(decode(&bytes))
}

/// Follows a byte order mark. Without one, a NUL among the first two bytes means UTF-16.
pub fn decode(bytes: &[u8]) -> String {
    let encoding = match bytes {
        [_, 0, ..] => UTF_16LE,
        [0, _, ..] => UTF_16BE,
        _ if std::str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    let text = encoding.decode(bytes).0;
    // A lone carriage return ends a line too, which matters to comments and to line numbers.
    if text.contains('\n') { text.into_owned() } else { text.replace('\r', "\n") }
}
