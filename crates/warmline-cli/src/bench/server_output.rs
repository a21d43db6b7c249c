//! What a server prints while it is measured.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::Command;

use warmline::__private::secrets::redacted;
use warmline::__private::text::shorten;

use super::progress::BenchProgress;

/// How `warmline run` begins a message, such as one about a wrong `--ready`.
const OUR_MESSAGE: &str = "warmline: ";
/// A server that never stops printing must not keep us from its report, or from Ctrl-C.
const MAX_BYTES_AT_ONCE: u64 = 1 << 20;
const MAX_QUOTED_BYTES: usize = 300;

/// The output goes to a file, which unlike a pipe never makes the server wait for us.
#[derive(Debug)]
pub(super) struct ServerOutput {
    file: BufReader<File>,
    is_shown: bool,
    last_line: String,
}

impl ServerOutput {
    pub(super) fn capture(command: &mut Command, path: &Path, is_shown: bool) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path)?;
        command.stdout(file.try_clone()?).stderr(file);
        Ok(Self { file: BufReader::new(File::open(path)?), is_shown, last_line: String::new() })
    }

    /// Reads the lines that have been written since the last call.
    pub(super) fn follow(&mut self, progress: &BenchProgress) {
        let mut fresh = self.file.by_ref().take(MAX_BYTES_AT_ONCE);
        let mut bytes = Vec::new();
        while fresh.read_until(b'\n', &mut bytes).is_ok_and(|count| count > 0) {
            let line = String::from_utf8_lossy(&bytes);
            let message = line.strip_prefix(OUR_MESSAGE);
            if self.is_shown {
                progress.echo(&bytes);
            } else if let Some(message) = message {
                progress.say_once(message.trim_end());
            }
            if !line.trim().is_empty() {
                self.last_line = message.unwrap_or(&line).trim().into();
            }
            bytes.clear();
        }
    }

    pub(super) fn last_line(&self) -> String {
        if self.last_line.is_empty() {
            return "it printed nothing".into();
        }
        shorten(redacted(&self.last_line), MAX_QUOTED_BYTES)
    }
}
