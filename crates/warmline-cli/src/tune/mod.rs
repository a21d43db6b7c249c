//! `warmline tune`: `bench` in a loop, over the fixes that a start calls for.
//!
//! ```text
//! search ─► trial ─► Testbed::start ─► guards, statistics ─► verdicts ─► output
//! which     one fix  a real start,
//! is next   in turns or a simulated one
//! ```

mod answers;
mod bytecode;
mod findings;
mod guards;
mod inspection;
mod late_imports;
mod options;
mod out_folder;
mod output;
mod search;
#[cfg(test)]
mod simulation;
mod testbed;
mod trial;

use self::findings::median_start;
pub(crate) use self::options::Tune;
use self::out_folder::OutFolder;
use self::output::Tuned;
use self::search::Search;
use self::testbed::RealTestbed;
use crate::bench::{BenchProgress, Interrupt, StopReason};
use crate::{CommandError, print};

impl Tune {
    pub(crate) fn run(mut self) -> Result<(), CommandError> {
        self.start_options.check()?;
        let interrupt = Interrupt::catch()?;
        if self.out.as_os_str() == out_folder::DEFAULT {
            self.out = OutFolder::next_default();
        }
        let out = OutFolder::claim(&self.out)?;
        let ended = self.tune(&interrupt, &out);
        drop(out);
        interrupt.reraise();
        ended
    }

    fn tune(&self, interrupt: &Interrupt, out: &OutFolder) -> Result<(), CommandError> {
        let progress = BenchProgress::without_a_bar();
        let unusable = |halt| match halt {
            StopReason::Unusable(why) => CommandError::Unusable(why),
            StopReason::Interrupted => {
                CommandError::Unusable("stopped before a start was measured".into())
            }
        };
        let (mut testbed, first, baseline) =
            RealTestbed::open(self, out, interrupt, &progress).map_err(unusable)?;
        let has_request = self.start_options.server.request.is_some();
        let findings = Search::new(&mut testbed, first, baseline, has_request).run();

        let after = median_start(&findings.after);
        let late_imports = late_imports::remarks(after, &testbed.bytecode, &self.command);
        let tuned = Tuned::new(self, &findings, out.path(), testbed.warmline(), late_imports);
        out.keep(&tuned).map_err(|error| out.cannot_write(&error))?;
        print(&tuned.render(self.format))
    }
}
