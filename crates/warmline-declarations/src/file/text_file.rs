//! A settings file's text, however it was saved.

use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

const MAX_FILE_BYTES: usize = 4 << 20;

/// A file's bytes, or enough of them to tell that it is too long.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A file's text, by its byte-order mark or else as UTF-8 or Windows-1252. Fails if the file is too
/// long.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("this file is over {} MiB", MAX_FILE_BYTES >> 20));
    }
    let unmarked = if std::str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((unmarked, 0));
    // Text pasted from a web page is often indented with no-break spaces.
    Ok(encoding.decode_without_bom_handling(&bytes[mark..]).0.replace('\u{a0}', " "))
}
