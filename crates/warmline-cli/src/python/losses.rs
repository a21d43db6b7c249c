//! What the hook could not report. Each kind of loss is counted, and warned of once.

use std::collections::HashSet;
use std::fmt;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use warmline::__private::console::warn;
use warmline::__private::drops::Reason;
use warmline::__private::inputs::Inputs;
use warmline::__private::store::Registry;

#[derive(Debug)]
pub(super) enum Loss {
    /// More steps than the record or a load may hold.
    TooManySteps,
    OverBudget,
    Unwritten,
    /// The size of a folder with too many files.
    Unmeasured,
    BadLine,
    FolderCleaned,
    FolderUnusable(std::io::Error),
    /// An interpreter runs without the hook, for this reason.
    Unhooked {
        process: u32,
        reason: String,
    },
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooManySteps => {
                write!(f, "Python has more steps than a load may; some are left out")
            }
            Self::OverBudget => {
                write!(f, "Python loads models faster than they are recorded; some are left out")
            }
            Self::Unwritten => write!(
                f,
                "the Python hook could not write some steps, for want of space or of a descriptor"
            ),
            Self::Unmeasured => write!(
                f,
                "a model's folder has over 1000 files, so its size and cache hit are not measured"
            ),
            Self::BadLine => {
                write!(f, "a line from the Python hook was damaged; a step is missing")
            }
            Self::FolderCleaned => write!(
                f,
                "the Python hook's temporary folder was deleted, and is back; steps may be missing"
            ),
            Self::FolderUnusable(error) => {
                write!(
                    f,
                    "the Python hook is gone, as its temporary folder can't be written: {error}"
                )
            }
            Self::Unhooked { process, reason } => {
                write!(f, "the Python hook doesn't run in process {process}: {reason}")
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Losses {
    pub(super) counted_in: Option<Arc<Inputs>>,
    said: HashSet<Discriminant<Loss>>,
}

impl fmt::Debug for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Losses").field("said", &self.said).finish_non_exhaustive()
    }
}

impl Losses {
    /// Adds a loss that lasts, and so is found again and again.
    pub(super) fn add_once(&mut self, loss: Loss) {
        if !self.said.contains(&discriminant(&loss)) {
            self.add(loss, 1);
        }
    }

    pub(super) fn add(&mut self, loss: Loss, count: usize) {
        let Some(inputs) = self.counted_in.as_ref().filter(|_| count > 0) else { return };
        let reason = match loss {
            Loss::TooManySteps | Loss::OverBudget => Reason::SpanLimit,
            Loss::BadLine => Reason::BadLine,
            _ => Reason::ClientDropped,
        };
        inputs.cache.drops().count(reason, count);
        if self.said.insert(discriminant(&loss)) {
            warn(loss);
        }
    }
}
