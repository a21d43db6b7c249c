//! From a file's bytes to its text.

use std::io::{self, Cursor, ErrorKind, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// How much of a file is read to guess its form.
const HEAD_BYTES: u64 = 256 << 10;

/// The content as UTF-8: out of gzip, and out of UTF-16 if a byte-order mark says so.
pub(crate) fn decoded<'a>(file: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (head, file) = peek(file)?;
    let file = if head == [0x1f, 0x8b] { Box::new(MultiGzDecoder::new(file)) } else { file };
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)))
}

/// The first bytes, and the whole file again.
fn peek<'a>(mut file: impl Read + 'a) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::new();
    file.by_ref().take(2).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(file))))
}

/// The first lines of a file, or as many as a pipe has before it pauses.
pub(crate) fn head(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut file = file.take(HEAD_BYTES);
    loop {
        match file.read_to_end(&mut head) {
            // A line or two may be only a tool's own notices, before the log itself.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                if memchr::memchr_iter(b'\n', &head).count() > 2 {
                    return Ok(head);
                }
            }
            // An error after the first bytes recurs on the next read, whose caller keeps what it
            // has.
            Err(error) if head.is_empty() => return Err(error),
            _ => return Ok(head),
        }
    }
}
