//! From YAML to a profile, collecting every problem on the way.

use regex::bytes::Regex;
use warmline::__private::declarations::{Fields, Node, Place, Problem, Walk};
use warmline::__private::timeline::{BOOT, UNATTRIBUTED};

use super::built_in::{self, BUILT_IN};
use super::pattern_rules::{Mistake, checked};
use super::patterns::{PatternSet, Patterns, compile};
use super::words::Words;
use super::{LoadPolicy, Profile, ProfileHint, ProfileStep, ServerFix, parse_duration};
use crate::cause::FIRST_WORDS;

const FILE_KEYS: &[&str] = &[
    "name",
    "extends",
    "loads",
    "init",
    "detect",
    "prefix",
    "ignore",
    "instance",
    "rank",
    "model",
    "version",
    "start",
    "early",
    "late",
    "before_ready",
    "ready",
    "not_ready",
    "headless",
    "serving",
    "failed",
    "cancelled",
    "unloaded",
    "runner",
    "causes",
    "harmless",
    "steps",
    "hints",
    "fixes",
];
const STEP_KEYS: &[&str] = &[
    "name",
    "phase",
    "within",
    "begin",
    "end",
    "fail",
    "hit",
    "miss",
    "facts",
    "per_rank",
    "optional",
    "once",
    "until_next",
    "retried",
    "completes",
    "own_load",
];
const HINT_KEYS: &[&str] = &["step", "cache", "over", "unless", "say", "risk"];
const LOADS: [(&str, LoadPolicy); 3] = [
    ("per_process", LoadPolicy::PerProcess),
    ("per_model", LoadPolicy::PerModel),
    ("on_demand", LoadPolicy::OnDemand),
];
const MAX_PATTERNS: usize = 1000;

/// Whether a YAML file is meant as a profile, and not as metric declarations.
pub(crate) fn is_profile(bytes: &[u8]) -> bool {
    let documents = Walk::default().documents(bytes);
    documents.iter().any(|document| {
        ["name", "extends", "ready", "steps"].iter().any(|key| document.has_key(key))
    })
}

/// A valid profile's `detect` patterns, with none of its patterns compiled.
pub(super) fn detect_patterns(bytes: &[u8]) -> Vec<String> {
    uncompiled(bytes, "detect", |_| true)
}

/// A valid profile's `start` patterns, uncompiled, if its server stands alone.
pub(super) fn lone_start_patterns(bytes: &[u8]) -> Vec<String> {
    uncompiled(bytes, "start", stands_alone)
}

fn stands_alone(fields: &Fields) -> bool {
    ["extends", "loads", "init"].iter().all(|key| fields.get(key).is_none())
}

fn uncompiled(bytes: &[u8], key: &str, is_wanted: fn(&Fields) -> bool) -> Vec<String> {
    let mut walk = Walk::default();
    let Some(document) = walk.documents(bytes).pop() else { return Vec::new() };
    let fields = walk.fields(&document, FILE_KEYS);
    let nodes = one_or_many(&mut walk, fields.get(key).filter(|_| is_wanted(&fields)));
    nodes.iter().filter_map(|node| walk.exact_text(node)).map(String::from).collect()
}

pub(super) fn one_or_many<'a>(walk: &mut Walk, node: Option<&'a Node>) -> &'a [Node] {
    match node {
        Some(node) if node.is_list() => walk.list(node),
        Some(node) => std::slice::from_ref(node),
        None => &[],
    }
}

impl Profile {
    /// The profile unless it has errors, and those errors in file order.
    pub(crate) fn parse(bytes: &[u8]) -> (Option<Self>, Vec<Problem>) {
        let mut reader = ProfileParser::default();
        let profile = match reader.walk.documents(bytes).as_slice() {
            [document] => Some(reader.profile(document)),
            [_, second, ..] => {
                reader.walk.error(second.place, "a second profile", "give each a file of its own");
                None
            }
            [] if reader.walk.problems.is_empty() => {
                reader.walk.error(
                    Place::START,
                    "this file is empty",
                    "give `name`, `ready` and `steps`",
                );
                None
            }
            [] => None,
        };
        let mut problems = reader.walk.problems;
        problems.sort();
        problems.dedup();
        (profile.filter(|_| problems.is_empty()), problems)
    }
}

#[derive(Default)]
struct ProfileParser {
    walk: Walk,
    patterns_read: usize,
}

impl ProfileParser {
    fn profile(&mut self, node: &Node) -> Profile {
        let fields = self.walk.fields(node, FILE_KEYS);
        let loads = fields.get("loads").and_then(|node| {
            let known =
                |text: &str| LOADS.iter().find(|(name, _)| *name == text).map(|pair| pair.1);
            self.walk.parsed(
                node,
                "a kind of load",
                "write per_process, per_model or on_demand",
                known,
            )
        });
        let inner = fields.get("extends").and_then(|node| {
            let fix = format!("write one of {}", built_in::names());
            let parse = |name: &str| Profile::parse(BUILT_IN[built_in::position(name)?].yaml).0;
            self.walk.parsed(node, "a built-in profile", &fix, parse)
        });
        let loads =
            loads.or(inner.as_ref().map(|inner| inner.loads)).unwrap_or(LoadPolicy::PerProcess);
        let inherited = inner.as_ref().map_or(&[][..], |inner| &inner.steps);
        let mut steps = Vec::new();
        for node in self.list(&fields, "steps") {
            steps.push(self.step(node, &steps, inherited));
        }
        let names = Vec::from_iter(steps.iter().chain(inherited).map(|step| step.name.as_str()));
        let hints =
            self.list(&fields, "hints").iter().map(|node| self.hint(node, &names)).collect();

        let mut require = |holds: bool, what: &str, fix: &str| {
            let has_only_fixes = fields.get("fixes").is_some() && fields.get("steps").is_none();
            if !holds && fields.get("extends").is_none() && !has_only_fixes {
                self.walk.error(node.place, what, fix);
            }
        };
        require(
            loads == LoadPolicy::OnDemand || fields.get("ready").is_some(),
            "`ready` is missing",
            "give the line that the server prints when it accepts requests",
        );
        require(
            loads == LoadPolicy::PerProcess || steps.iter().any(|step| step.completes),
            "nothing says when a model has loaded",
            "put `completes: true` on its last step",
        );
        require(
            loads != LoadPolicy::PerModel || fields.get("model").is_some(),
            "`model` is missing",
            "`per_model` needs it, to tell which load a line is about",
        );
        require(
            !steps.is_empty() || fields.get("start").is_some(),
            "nothing would begin a load",
            "give `start` or `steps`",
        );

        let name = self.required(node, &fields, "name");
        let init = self.flag(&fields, "init");
        let mut patterns = |key| self.patterns(&fields, key);
        // Only checked here: detection comes before any profile is compiled.
        patterns("detect");
        let mut profile = Profile {
            name,
            loads,
            init,
            stands_alone: stands_alone(&fields),
            prefix: patterns("prefix"),
            ignore: patterns("ignore"),
            instance: patterns("instance"),
            rank: patterns("rank"),
            model: patterns("model"),
            version: patterns("version"),
            start: patterns("start"),
            early: patterns("early"),
            late: patterns("late"),
            before_ready: patterns("before_ready"),
            ready: patterns("ready"),
            not_ready: patterns("not_ready"),
            headless: patterns("headless"),
            runner: patterns("runner"),
            serving: patterns("serving"),
            failed: patterns("failed"),
            cancelled: patterns("cancelled"),
            unloaded: patterns("unloaded"),
            causes: patterns("causes"),
            harmless: patterns("harmless"),
            steps,
            hints,
            fixes: ServerFix::read_all(&mut self.walk, &fields),
            error_words: compile(FIRST_WORDS).into_iter().collect(),
            markers: PatternSet::default(),
            own_lines: PatternSet::default(),
            after_ready: PatternSet::default(),
            words_when_up: Words::default(),
        };
        if let Some(inner) = inner {
            profile.extend(inner);
        }
        profile.build_sieves();
        profile
    }

    fn step(
        &mut self,
        node: &Node,
        earlier: &[ProfileStep],
        inherited: &[ProfileStep],
    ) -> ProfileStep {
        let fields = self.walk.fields(node, STEP_KEYS);
        let [name, phase] = ["name", "phase"].map(|key| self.required(node, &fields, key));
        let place_of = |key| fields.get(key).map_or(node.place, |node| node.place);
        let is_taken = earlier.iter().chain(inherited).any(|step| step.name == name);
        if name == BOOT || (!name.is_empty() && is_taken) {
            self.walk.error(
                place_of("name"),
                format!("there is a step `{name}` already"),
                "rename this one",
            );
        }
        if phase == UNATTRIBUTED {
            let fix = "leave the step out, and its time is unattributed";
            self.walk.error(place_of("phase"), format!("the phase `{phase}` is reserved"), fix);
        }
        // `Download` or `device-load` would quietly be a phase of its own.
        if !phase.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            let fix = "use a to z, digits and `_`, as in download or device_load";
            self.walk.error(place_of("phase"), format!("`{phase}` can't be a phase's name"), fix);
        }
        if fields.get("begin").or(fields.get("end")).is_none() {
            self.walk.error(node.place, "this step has no marker", "give `begin`, `end` or both");
        }
        let within = fields.get("within").and_then(|node| {
            let position = |name: &str| earlier.iter().position(|step| step.name == name);
            self.walk.parsed(
                node,
                "an earlier step",
                "list a step before those within it",
                position,
            )
        });
        let own_load = self.flag(&fields, "own_load");
        if own_load && (within.is_some() || fields.get("end").is_none()) {
            let what = "a step that is a load by itself needs `end`, and can't be `within` another";
            self.walk.error(place_of("own_load"), what, "remove `own_load`, or mend the step");
        }
        ProfileStep {
            name,
            phase,
            within,
            begin: self.patterns(&fields, "begin"),
            end: self.patterns(&fields, "end"),
            fail: self.patterns(&fields, "fail"),
            hit: self.patterns(&fields, "hit"),
            miss: self.patterns(&fields, "miss"),
            facts: self.patterns(&fields, "facts"),
            per_rank: self.flag(&fields, "per_rank"),
            optional: self.flag(&fields, "optional"),
            once: self.flag(&fields, "once"),
            until_next: self.flag(&fields, "until_next"),
            is_inherited: false,
            retried: self.flag(&fields, "retried"),
            completes: self.flag(&fields, "completes"),
            own_load,
        }
    }

    fn hint(&mut self, node: &Node, steps: &[&str]) -> ProfileHint {
        let fields = self.walk.fields(node, HINT_KEYS);
        let [step, say] = ["step", "say"].map(|key| self.required(node, &fields, key));
        if let Some(node) = fields.get("step")
            && step != BOOT
            && !steps.contains(&step.as_str())
        {
            self.walk.error(
                node.place,
                format!("there is no step `{step}`"),
                "give a step's `name`, or `boot`",
            );
        }
        let cache = fields.get("cache").and_then(|node| {
            let state = |text: &str| matches!(text, "hit" | "miss").then(|| text.into());
            self.walk.parsed(node, "a state of a cache", "write `hit` or `miss`", state)
        });
        let over = fields.get("over").and_then(|node| {
            self.walk.parsed(node, "a length of time", "write it as 30s or 2m", parse_duration)
        });
        let say = match fields.get("risk").and_then(|node| self.walk.text(node)) {
            Some(risk) => format!("{say}. Risk: {risk}"),
            None => say,
        };
        ProfileHint {
            step,
            cache,
            over: over.unwrap_or_default(),
            say,
            unless: self.patterns(&fields, "unless"),
        }
    }

    fn flag(&mut self, fields: &Fields, key: &str) -> bool {
        fields.get(key).and_then(|node| self.walk.flag(node)).unwrap_or(false)
    }

    fn patterns(&mut self, fields: &Fields, key: &str) -> Patterns {
        let nodes = one_or_many(&mut self.walk, fields.get(key));
        nodes.iter().filter_map(|node| self.pattern(node, key)).collect()
    }

    fn pattern(&mut self, node: &Node, key: &str) -> Option<Regex> {
        self.patterns_read += 1;
        if self.patterns_read > MAX_PATTERNS {
            let what = format!("over {MAX_PATTERNS} patterns");
            self.walk.error(Place::START, what, "join alternatives with `|`");
            return None;
        }
        let regex = checked(self.walk.exact_text(node)?, key);
        regex.map_err(|Mistake { what, fix }| self.walk.error(node.place, what, fix)).ok()
    }

    fn list<'a>(&mut self, fields: &'a Fields, key: &str) -> &'a [Node] {
        fields.get(key).map_or(&[], |node| self.walk.list(node))
    }

    fn required(&mut self, owner: &Node, fields: &Fields, key: &str) -> String {
        let text = fields.get(key).map_or(Some(String::new()), |node| self.walk.text(node));
        if text.as_deref() == Some("") {
            self.walk.error(owner.place, format!("`{key}` is missing"), format!("add `{key}: …`"));
        }
        text.unwrap_or_default()
    }
}
