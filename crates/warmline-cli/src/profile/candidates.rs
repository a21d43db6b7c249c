//! Which profile a log is read by: the user's choice, or one of `profiles/`, compiled in.

use std::sync::{Arc, LazyLock, OnceLock};

use super::built_in::{self, BUILT_IN};
use super::patterns::PatternSet;
use super::read::{detect_patterns, lone_start_patterns};
use super::{Marker, Profile};
use crate::CommandError;

#[derive(Debug)]
pub(crate) enum Candidates {
    Chosen(Arc<Profile>),
    /// Whichever built-in profile has a `detect` pattern that matches.
    BuiltIn,
}

/// Built on first use, as `run` must not keep its child waiting.
static DETECTS: LazyLock<ProfileDetector> = LazyLock::new(|| ProfileDetector::of(detect_patterns));

/// Patterns of the built-in profiles, and the file that each is from.
#[derive(Debug)]
struct ProfileDetector {
    patterns: PatternSet,
    files: Vec<usize>,
}

impl ProfileDetector {
    fn of(patterns_in: fn(&[u8]) -> Vec<String>) -> Self {
        let (mut patterns, mut files) = (Vec::new(), Vec::new());
        for (index, file) in BUILT_IN.iter().enumerate() {
            patterns.extend(patterns_in(file.yaml));
            files.resize(patterns.len(), index);
        }
        Self { patterns: PatternSet::new(&patterns), files }
    }

    fn file_of(&self, line: &[u8]) -> Option<usize> {
        Some(self.files[self.patterns.first_match(line)?])
    }
}

impl Candidates {
    /// `chosen` is the value of `--profile`. One that has only fixes leaves the log to be recognised.
    pub(crate) fn new(chosen: Option<&str>) -> Result<Self, CommandError> {
        match chosen.map(named).transpose().map_err(CommandError::Unusable)? {
            Some(profile) if !profile.has_only_fixes() => Ok(Self::Chosen(profile)),
            _ => Ok(Self::BuiltIn),
        }
    }

    pub(crate) fn recognise(&self, line: &[u8]) -> Option<Arc<Profile>> {
        match self {
            Self::Chosen(profile) => Some(profile.clone()),
            Self::BuiltIn => compiled(DETECTS.file_of(line)?),
        }
    }

    /// The server that `line` shows to be running, where we guessed `known` and have found no load.
    pub(crate) fn recognise_instead(
        &self,
        known: &Profile,
        has_started: bool,
        line: &[u8],
    ) -> Option<Arc<Profile>> {
        let Self::BuiltIn = self else { return None };
        let (file, known_file) = (DETECTS.file_of(line)?, built_in::position(&known.name)?);
        // The new server either runs the one that we guessed, or is another that starts in that
        // one's image.
        let is_around = file < known_file;
        let may_be_another =
            file > known_file && !has_started && known.start.search(line).is_none();
        let starts = |profile: &Arc<Profile>| is_around || profile.start.search(line).is_some();
        (is_around || may_be_another).then(|| compiled(file))?.filter(starts)
    }

    /// The server whose start line this is, of those that run no other and that no other runs.
    pub(crate) fn starts_alone(&self, line: &[u8]) -> Option<Arc<Profile>> {
        static STARTS: LazyLock<ProfileDetector> =
            LazyLock::new(|| ProfileDetector::of(lone_start_patterns));
        let Self::BuiltIn = self else { return None };
        let profile = compiled(STARTS.file_of(line)?)?;
        Marker::new(line, &profile, true).matches(&profile.start).then_some(profile)
    }

    pub(crate) fn all(&self) -> Vec<Arc<Profile>> {
        match self {
            Self::Chosen(profile) => vec![profile.clone()],
            Self::BuiltIn => {
                let all = (0..BUILT_IN.len()).filter_map(compiled);
                all.filter(|profile| !profile.has_only_fixes()).collect()
            }
        }
    }
}

/// Compiled on first use: `run` must not keep its child waiting for those that it doesn't need.
fn compiled(file: usize) -> Option<Arc<Profile>> {
    static COMPILED: [OnceLock<Option<Arc<Profile>>>; BUILT_IN.len()] =
        [const { OnceLock::new() }; _];
    COMPILED[file].get_or_init(|| Profile::parse(BUILT_IN[file].yaml).0.map(Arc::new)).clone()
}

/// The built-in profile of this name, or else the one in this file.
pub(crate) fn named(name_or_file: &str) -> Result<Arc<Profile>, String> {
    if let Some(profile) = built_in::position(name_or_file).and_then(compiled) {
        return Ok(profile);
    }
    let bytes =
        warmline::__private::declarations::read_file(name_or_file.as_ref()).map_err(|error| {
            let names = built_in::names();
            format!("cannot read the profile {name_or_file}: {error}; those built in are {names}")
        })?;
    let (profile, problems) = Profile::parse(&bytes);
    profile.map(Arc::new).ok_or_else(|| {
        let lines = Vec::from_iter(problems.iter().map(|problem| problem.in_file(name_or_file)));
        format!("the profile has errors\n{}", lines.join("\n"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_is_faultless_and_has_its_own_name() {
        for built_in::BuiltIn { name, yaml } in BUILT_IN {
            let (profile, problems) = Profile::parse(yaml);
            assert_eq!(problems, [], "{name}");
            let profile = profile.unwrap();
            assert_eq!(profile.name, *name);
            assert!(profile.hints.iter().all(|hint| hint.say.contains(". Risk: ")), "{name}");
        }
    }
}
