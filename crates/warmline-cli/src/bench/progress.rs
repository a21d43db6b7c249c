//! How far the benchmark is: a bar on a terminal, and a line for each start elsewhere.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use warmline::__private::report::Load;
use warmline::__private::timeline::Outcome;

use crate::say;

const TEMPLATE: &str = "{prefix} {wide_bar} {elapsed}, about {eta} left{msg}";
/// Each drawing takes a little of the CPU that the server is being timed on.
const REDRAW: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct BenchProgress {
    bar: ProgressBar,
    said: RefCell<HashSet<String>>,
}

impl BenchProgress {
    pub(crate) fn new(starts: u64) -> Self {
        let bar = ProgressBar::new(starts).with_finish(ProgressFinish::AndClear);
        if let Ok(style) = ProgressStyle::with_template(TEMPLATE) {
            bar.set_style(style);
        }
        bar.enable_steady_tick(REDRAW);
        Self { bar, said: RefCell::default() }
    }

    /// For work whose number of starts is not known.
    pub(crate) fn without_a_bar() -> Self {
        Self { bar: ProgressBar::hidden(), said: RefCell::default() }
    }

    pub(crate) fn begin(&self, title: String) {
        self.bar.set_prefix(title);
    }

    /// A failure is shown at once, so that nobody waits for nineteen more of it.
    pub(crate) fn finish(&self, loads: &[Load]) {
        let title = self.bar.prefix();
        let seconds = loads.iter().filter_map(|load| load.seconds).fold(0.0, f64::max);
        if let Some(failed) = loads.iter().find(|load| load.outcome != Outcome::Ok) {
            let reason = failed.failure.as_ref().and_then(|failure| failure.reason.as_deref());
            self.say(&format!("{title}: failed: {}", reason.unwrap_or(failed.outcome.as_str())));
        } else if self.bar.is_hidden() {
            self.say(&format!("{title}: ready in {seconds:.2} s"));
        } else {
            self.bar.set_message(format!("; the last took {seconds:.2} s"));
        }
        self.bar.inc(1);
    }

    pub(crate) fn say(&self, message: &str) {
        self.hidden_during(|| say(message));
    }

    /// Says a message that every start would repeat.
    pub(crate) fn say_once(&self, message: &str) {
        if self.said.borrow_mut().insert(message.into()) {
            self.say(message);
        }
    }

    pub(crate) fn echo(&self, bytes: &[u8]) {
        let _ = self.hidden_during(|| std::io::stderr().write_all(bytes));
    }

    pub(crate) fn hidden_during<T>(&self, action: impl FnOnce() -> T) -> T {
        self.bar.suspend(action)
    }
}
