//! The only place that reads the time, so that tests can supply their own.
#![allow(clippy::disallowed_methods)]

use std::time::{Duration, Instant, SystemTime};

#[derive(Clone, Debug, Default)]
pub enum Clock {
    #[default]
    System,
    #[cfg(feature = "testing")]
    Manual(std::sync::Arc<ManualClock>),
}

impl Clock {
    #[inline]
    pub fn now(&self) -> Instant {
        match self {
            Self::System => Instant::now(),
            #[cfg(feature = "testing")]
            Self::Manual(clock) => clock.origin + clock.elapsed(),
        }
    }

    #[inline]
    pub fn since(&self, start: Instant) -> Duration {
        self.now().saturating_duration_since(start)
    }

    /// The time of day. The system can step this clock, so no duration is taken from it.
    pub fn wall(&self) -> SystemTime {
        match self {
            Self::System => SystemTime::now(),
            #[cfg(feature = "testing")]
            Self::Manual(clock) => clock.wall_origin + clock.elapsed(),
        }
    }

    /// The date of a moment `age` ago: `noted`, unless the system clock has been stepped since.
    pub fn dated(&self, noted: SystemTime, age: Duration) -> SystemTime {
        let reckoned = self.wall().checked_sub(age).unwrap_or(noted);
        let apart = reckoned.duration_since(noted).unwrap_or_else(|ahead| ahead.duration());
        if apart > Duration::from_millis(500) { reckoned } else { noted }
    }

    pub fn is_manual(&self) -> bool {
        !matches!(self, Self::System)
    }
}

/// A clock that moves only when it is told to.
#[cfg(feature = "testing")]
#[derive(Debug)]
pub struct ManualClock {
    origin: Instant,
    wall_origin: SystemTime,
    elapsed: std::sync::Mutex<Duration>,
}

#[cfg(feature = "testing")]
impl Default for ManualClock {
    fn default() -> Self {
        Self { origin: Instant::now(), wall_origin: SystemTime::now(), elapsed: Default::default() }
    }
}

#[cfg(feature = "testing")]
impl ManualClock {
    pub fn advance(&self, by: Duration) {
        *crate::sync::lock(&self.elapsed) += by;
    }

    fn elapsed(&self) -> Duration {
        *crate::sync::lock(&self.elapsed)
    }
}
