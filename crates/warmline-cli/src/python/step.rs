//! A step that the hook found, with the steps inside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Deserialize;
use warmline::__private::timeline::{Attribute, Attributes, BOOT, HINT, HINT_SAVES};

/// A cache that had all but this share of the bytes had the model.
const MISSED_SHARE: f64 = 0.01;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StepKind {
    #[default]
    Import,
    /// From the Hugging Face hub, or from its cache.
    Download,
    HubCall,
    /// A download from anywhere but the hub.
    Fetch,
    Tokenizer,
    Processor,
    Model,
    Weights,
    Assign,
    Device,
    Convert,
    TorchCompile,
    Compile,
    /// Loading what an earlier start compiled.
    CompiledGraphs,
}

impl StepKind {
    pub(super) fn phase(self) -> &'static str {
        match self {
            Self::Import => BOOT,
            Self::Download | Self::HubCall | Self::Fetch => "download",
            Self::Tokenizer | Self::Processor => "device_load",
            Self::Model | Self::Weights | Self::Assign | Self::Device => "device_load",
            Self::Convert => "convert",
            Self::TorchCompile | Self::Compile | Self::CompiledGraphs => "compile",
        }
    }

    pub(super) fn compiles(self) -> bool {
        matches!(self, Self::TorchCompile | Self::Compile)
    }

    pub(super) fn is_of_the_hub(self) -> bool {
        matches!(self, Self::Download | Self::HubCall)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StepState {
    /// The step's `end` is how far it has come.
    Open,
    Ended,
    /// The step's process ended before the step did.
    Abandoned,
}

#[derive(Clone, Debug)]
pub(super) struct HookStep {
    pub(super) kind: StepKind,
    pub(super) process: u32,
    pub(super) thread: u64,
    pub(super) start: Instant,
    pub(super) end: Instant,
    pub(super) state: StepState,
    pub(super) error: Option<String>,
    pub(super) module: String,
    pub(super) is_standard: bool,
    pub(super) model: Option<String>,
    /// The process's number among workers that started side by side.
    pub(super) rank: Option<usize>,
    pub(super) facts: StepFacts,
    /// In the order that they began.
    pub(super) children: Vec<HookStep>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct StepFacts {
    pub(super) cpu_seconds: f64,
    pub(super) compiled: Vec<Compiled>,
    pub(super) device: Option<String>,
    pub(super) bytes: Option<u64>,
    pub(super) cache: Option<String>,
    pub(super) compile_cache: Option<PathBuf>,
    /// The size of each file or folder that a download gave, whether fetched or cached.
    pub(super) files: BTreeMap<String, u64>,
    pub(super) fetched_bytes: u64,
    pub(super) is_online: bool,
    pub(super) is_forced: bool,
    /// Whether a call to the hub could not connect.
    pub(super) is_unreachable: bool,
    /// For a model that is named after a file, when that file was changed, in Unix seconds.
    pub(super) file_changed: Option<f64>,
    pub(super) hint: Option<StepHint>,
}

/// Source that had no bytecode.
#[derive(Clone, Debug)]
pub(super) struct Compiled {
    pub(super) seconds: f64,
    pub(super) files: u64,
    pub(super) folder: String,
}

#[derive(Clone, Debug)]
pub(super) struct StepHint {
    pub(super) text: String,
    pub(super) saves_seconds: f64,
}

impl StepFacts {
    /// Adds the facts of a step that becomes part of this one.
    pub(super) fn merge(&mut self, other: Self) {
        self.compiled.extend(other.compiled);
        self.device = self.device.take().or(other.device);
        self.bytes = self.bytes.max(other.bytes);
        if self.cache.as_deref() != Some("miss") {
            self.cache = other.cache.or(self.cache.take());
        }
        self.compile_cache = self.compile_cache.take().or(other.compile_cache);
        self.files.extend(other.files);
        self.fetched_bytes += other.fetched_bytes;
        self.is_online |= other.is_online;
        self.is_forced |= other.is_forced;
        self.is_unreachable |= other.is_unreachable;
    }

    /// The size of all that a download gave.
    pub(super) fn file_bytes(&self) -> u64 {
        let is_in_a_folder = |file: &str| {
            let mut folders = Path::new(file).ancestors().skip(1).filter_map(Path::to_str);
            folders.any(|folder| self.files.contains_key(folder))
        };
        self.files.iter().filter(|(file, _)| !is_in_a_folder(file)).map(|(_, bytes)| bytes).sum()
    }

    pub(super) fn missed(&self) -> bool {
        self.fetched_bytes as f64 > self.file_bytes() as f64 * MISSED_SHARE
    }
}

impl HookStep {
    pub(super) fn name(&self) -> String {
        let name = match self.kind {
            StepKind::Import => return format!("import {}", self.module),
            _ if self.is_unreachable_hub() => "wait for the hub",
            StepKind::Download | StepKind::Fetch => "download",
            StepKind::HubCall => "ask the hub",
            StepKind::Tokenizer => "load tokenizer",
            StepKind::Processor => "load processor",
            StepKind::Model => "load model",
            StepKind::Weights => "read weights",
            StepKind::Assign => "assign weights",
            StepKind::Device => "move to device",
            StepKind::Convert => "convert weights",
            StepKind::TorchCompile => "torch.compile",
            StepKind::Compile => "compile",
            StepKind::CompiledGraphs => "load compiled graphs",
        };
        name.into()
    }

    pub(super) fn phase(&self) -> &'static str {
        if self.is_unreachable_hub() { "hub_wait" } else { self.kind.phase() }
    }

    /// Whether the step's time went on trying to connect to the hub, from which nothing came.
    pub(super) fn is_unreachable_hub(&self) -> bool {
        self.kind.is_of_the_hub() && self.facts.is_unreachable && self.facts.fetched_bytes == 0
    }

    pub(super) fn attributes(&self) -> Attributes {
        let facts = &self.facts;
        let mut attributes = Attributes::default();
        let mut set_text = |key, text: Option<&str>| {
            if let Some(text) = text {
                attributes.set(key, Attribute::Text(text.into()));
            }
        };
        set_text("model", self.model.as_deref());
        set_text("device", facts.device.as_deref());
        set_text("cache", facts.cache.as_deref());
        set_text(HINT, facts.hint.as_ref().map(|hint| hint.text.as_str()));
        let mut bytes = facts.bytes;
        if self.is_unreachable_hub() {
            set_text("hub", Some("unreachable"));
            set_text("cache", (!facts.files.is_empty()).then_some("hit"));
        } else if !facts.files.is_empty() {
            bytes = Some(if facts.missed() { facts.fetched_bytes } else { facts.file_bytes() });
            set_text("cache", Some(if facts.missed() { "miss" } else { "hit" }));
            if self.kind == StepKind::Download {
                set_text("source", Some("hub"));
            }
        }
        if let Some(bytes) = bytes.and_then(|bytes| bytes.try_into().ok()) {
            attributes.set("bytes", Attribute::Integer(bytes));
        }
        if let Some(hint) = &facts.hint {
            let to_the_millisecond = (hint.saves_seconds * 1e3).round() / 1e3;
            attributes.set(HINT_SAVES, Attribute::Float(to_the_millisecond));
        }
        attributes
    }

    pub(super) fn length(&self) -> Duration {
        self.end - self.start
    }

    pub(super) fn contains(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// This step and all that are inside it, outer ones first.
    pub(super) fn all(&self) -> impl Iterator<Item = &Self> {
        let mut next = vec![self];
        std::iter::from_fn(move || {
            let step = next.pop()?;
            next.extend(step.children.iter().rev());
            Some(step)
        })
    }

    pub(super) fn for_each(&mut self, change: &mut impl FnMut(&mut Self)) {
        change(self);
        self.children.iter_mut().for_each(|child| child.for_each(change));
    }

    pub(super) fn loads_a_model(&self) -> bool {
        match self.kind {
            StepKind::Model => true,
            // With no file, the tensors may be a request's payload.
            StepKind::Weights => self.model.is_some() || self.facts.bytes.is_some(),
            _ => false,
        }
    }

    pub(super) fn has_loaded(&self, model: &str) -> bool {
        let has_succeeded = self.state == StepState::Ended && self.error.is_none();
        let is_it = |name: &str| name == model || is_full_name_of(name, model);
        self.loads_a_model() && has_succeeded && self.model.as_deref().is_some_and(is_it)
    }

    pub(super) fn imports_the_client(&self) -> bool {
        self.module == "warmline"
    }

    /// Whether any Python program might have this step.
    pub(super) fn is_routine(&self) -> bool {
        let is_missing = self.error.as_ref().is_some_and(|error| error.starts_with("ModuleNot"));
        self.kind == StepKind::Import
            && (self.is_standard || is_missing || self.imports_the_client())
    }

    /// The parts before and after `at`. The longer one keeps the facts, and the later one the end.
    pub(super) fn split(mut self, at: Instant) -> (Option<Self>, Option<Self>) {
        if self.end <= at {
            return (Some(self), None);
        }
        if self.start >= at {
            return (None, Some(self));
        }
        let (facts, children) =
            (std::mem::take(&mut self.facts), std::mem::take(&mut self.children));
        let mut before = Self { end: at, state: StepState::Ended, error: None, ..self.clone() };
        let mut after = Self { start: at, ..self };
        let longer = if before.length() >= after.length() { &mut before } else { &mut after };
        longer.facts = facts;
        for child in children {
            let (early, late) = child.split(at);
            before.children.extend(early);
            after.children.extend(late);
        }
        (Some(before), Some(after))
    }

    pub(super) fn after(self, at: Instant) -> Option<Self> {
        self.split(at).1
    }
}

/// Whether `full` is `short` with an owner, as a library makes `openai-community/gpt2` of `gpt2`.
pub(super) fn is_full_name_of(full: &str, short: &str) -> bool {
    full.split_once('/').is_some_and(|(_, name)| name == short)
}
