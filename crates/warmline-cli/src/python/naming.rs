//! The name of a model, from what its loader was given.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use warmline::__private::timeline::kept_name;

use super::step::{HookStep, StepKind};

const MAX_DOWNLOADS: usize = 10_000;

/// Names of files and folders that any model may have.
static GENERIC: LazyLock<Regex> = LazyLock::new(|| {
    let words = "(pytorch_|adapter_|diffusion_pytorch_|saved_|tf_|flax_|encoder_|decoder_)?models?\
        |weights|checkpoints?|ckpt|consolidated|state_dict|best|last|latest|final|tokenizer\
        |onnx|artifacts|data|app|src|srv|opt|mnt|ml|tmp|home|root|workspace|v?\\d+";
    let variants = r"\d+|of|fp16|bf16|int8|quantized|optimized|merged|O\d";
    Regex::new(&format!("(?i)^({words})([-_.]({variants}))*$")).expect("a valid pattern")
});

const EXTENSIONS: [&str; 15] = [
    "bin",
    "ckpt",
    "gguf",
    "h5",
    "joblib",
    "json",
    "keras",
    "onnx",
    "ort",
    "pkl",
    "pt",
    "pt2",
    "pth",
    "safetensors",
    "ubj",
];

#[derive(Debug)]
pub(super) struct ModelName {
    pub(super) text: String,
    /// Whether `text` is a file's or folder's own name, rather than a model's on the hub.
    pub(super) is_of_a_file: bool,
}

#[derive(Debug, Default)]
pub(super) struct ModelNames {
    /// The hub's name for what was put at each path.
    downloads: BTreeMap<PathBuf, String>,
}

impl ModelNames {
    pub(super) fn downloaded(&mut self, model: &str, path: &str) {
        // A path is loaded soon after its download, so the old ones are of no more use.
        if self.downloads.len() >= MAX_DOWNLOADS {
            self.downloads.clear();
        }
        self.downloads.insert(path.into(), model.into());
    }

    /// `given` is a name on the hub, an absolute path, or the path of a file that is missing.
    pub(super) fn of(&self, given: &str) -> Option<ModelName> {
        let path = Path::new(given);
        let name = |text: &str, is_of_a_file| ModelName { text: kept_name(text), is_of_a_file };
        if !path.is_absolute() {
            return Some(name(given, has_known_extension(path)));
        }
        match name_in_hub_cache(path).or_else(|| self.name_of_download(path)) {
            Some(on_the_hub) => Some(name(&on_the_hub, false)),
            None => Some(name(&own_name(path)?, true)),
        }
    }

    fn name_of_download(&self, path: &Path) -> Option<String> {
        let around = path.ancestors().find_map(|folder| self.downloads.get(folder));
        let inside = || self.downloads.iter().find(|(file, _)| file.parent() == Some(path));
        around.or_else(|| inside().map(|(_, model)| model)).cloned()
    }
}

fn name_in_hub_cache(path: &Path) -> Option<String> {
    let folder = path.iter().find_map(|part| part.to_str()?.strip_prefix("models--"))?;
    Some(folder.replacen("--", "/", 1))
}

fn has_known_extension(path: &Path) -> bool {
    EXTENSIONS.iter().any(|known| path.extension() == Some(known.as_ref()))
}

/// The file's name, or that of the nearest folder, if it says anything.
fn own_name(path: &Path) -> Option<String> {
    let path = if has_known_extension(path) { path.with_extension("") } else { path.into() };
    let mut nearest = path.iter().skip(1).collect::<Vec<_>>().into_iter().rev().take(3);
    nearest.find_map(|name| name.to_str().filter(|name| !GENERIC.is_match(name))).map(String::from)
}

/// The model that a load is named after: the largest that was loaded, or else that was downloaded.
pub(super) fn main_model(steps: &[HookStep]) -> Option<String> {
    let all = || steps.iter().flat_map(HookStep::all);
    let mut sizes: BTreeMap<&str, u64> = BTreeMap::new();
    for step in all() {
        if let Some(model) = &step.model {
            let size = sizes.entry(model).or_default();
            *size = step.facts.bytes.unwrap_or(0).max(step.facts.file_bytes()).max(*size);
        }
    }
    let largest = |is_candidate: fn(&HookStep) -> bool| {
        let models =
            all().filter(|step| is_candidate(step)).filter_map(|step| step.model.as_deref());
        // Of equals, `min_by_key` takes the first.
        models.min_by_key(|model| std::cmp::Reverse(sizes.get(model)))
    };
    let loaded = largest(|step| step.model.as_ref().is_some_and(|model| step.has_loaded(model)));
    let attempted = || largest(HookStep::loads_a_model);
    let downloaded = || largest(|step| step.kind == StepKind::Download);
    loaded.or_else(attempted).or_else(downloaded).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_the_most_telling_name() {
        let mut names = ModelNames::default();
        names.downloaded("org/whole", "/data/a");
        names.downloaded("org/by-file", "/data/b/config.json");
        for (given, name) in [
            ("openai-community/gpt2", Some("openai-community/gpt2")),
            ("/c/hub/models--org--a--b/snapshots/1f/onnx/model.onnx", Some("org/a--b")),
            ("/data/a/model.safetensors", Some("org/whole")),
            ("/data/b", Some("org/by-file")),
            ("/models/Qwen2.5-0.5B", Some("Qwen2.5-0.5B")),
            ("/models/resnet50.onnx", Some("resnet50")),
            ("/models/fraud/3/model.onnx", Some("fraud")),
            ("/models/llama/model-00001-of-00002.safetensors", Some("llama")),
            ("/mnt/models/model.joblib", None),
        ] {
            assert_eq!(names.of(given).map(|name| name.text).as_deref(), name, "{given}");
        }
    }
}
