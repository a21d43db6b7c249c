//! Model and compile caches for one start, in a folder of ours. The user's own are never touched.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::fixes::CacheContents::{self, CompiledCode, Downloads};
use crate::fixes::FilledCache;

struct KnownCache {
    name: &'static str,
    holds: CacheContents,
    variables: &'static [Variable],
}

struct Variable {
    name: &'static str,
    /// The folder that the variable names, under the cache's own.
    inside: &'static str,
    unset: WhenUnset,
}

/// Where a cache is if the user has not set its variable.
#[derive(Clone, Copy)]
enum WhenUnset {
    /// The variable stays unset, as it is deprecated, turns a cache on, or follows from another.
    Untouched,
    /// The user's files are under another variable's folder, or in no one place.
    Elsewhere,
    /// The user's files are here, under `~/.cache`, the home folder or the temporary folder.
    InCache(&'static str),
    InHome(&'static str),
    InTemporary(&'static str),
}
use WhenUnset::{Elsewhere, InCache, InHome, InTemporary, Untouched};

const fn variable(name: &'static str, unset: WhenUnset) -> Variable {
    Variable { name, inside: "", unset }
}

const fn cache(
    name: &'static str,
    holds: CacheContents,
    variables: &'static [Variable],
) -> KnownCache {
    KnownCache { name, holds, variables }
}

/// The hub's files are where a client that only reads `HF_HOME` looks for them.
const HUGGING_FACE: KnownCache = cache(
    "Hugging Face",
    Downloads,
    &[
        Variable { name: "HF_HUB_CACHE", inside: "hub", unset: Elsewhere },
        Variable { name: "HUGGINGFACE_HUB_CACHE", inside: "hub", unset: Untouched },
        Variable { name: "TRANSFORMERS_CACHE", inside: "hub", unset: Untouched },
        Variable { name: "SENTENCE_TRANSFORMERS_HOME", inside: "hub", unset: Untouched },
        Variable { name: "HF_XET_CACHE", inside: "xet", unset: Untouched },
        Variable { name: "HF_ASSETS_CACHE", inside: "assets", unset: Untouched },
        Variable { name: "HF_MODULES_CACHE", inside: "modules", unset: Untouched },
        HF_HOME,
    ],
);
const HF_HOME: Variable = variable("HF_HOME", InCache("huggingface"));
/// `hf auth login` keeps these in `HF_HOME`, and a gated model can't be downloaded without them.
const HF_LOGIN_FILES: [&str; 2] = ["token", "stored_tokens"];
/// Names a home folder, under which FlashInfer keeps `.cache/flashinfer`.
const FLASHINFER_BASE: &str = "FLASHINFER_WORKSPACE_BASE";

#[rustfmt::skip]
const CACHES: [KnownCache; 15] = [
    HUGGING_FACE,
    cache("ModelScope", Downloads, &[variable("MODELSCOPE_CACHE", InCache("modelscope/hub"))]),
    cache("llama.cpp", Downloads, &[variable("LLAMA_CACHE", InCache("llama.cpp"))]),
    cache("torch.hub", Downloads, &[variable("TORCH_HOME", InCache("torch"))]),
    cache("torch.compile", CompiledCode, &[variable("TORCHINDUCTOR_CACHE_DIR", InTemporary("torchinductor_"))]),
    cache("torch extensions", CompiledCode, &[variable("TORCH_EXTENSIONS_DIR", Elsewhere)]),
    cache("Triton kernels", CompiledCode, &[variable("TRITON_CACHE_DIR", InHome(".triton/cache"))]),
    cache("CUDA", CompiledCode, &[variable("CUDA_CACHE_PATH", InHome(".nv/ComputeCache"))]),
    cache("vLLM", CompiledCode, &[variable("VLLM_CACHE_ROOT", InCache("vllm"))]),
    cache("SGLang", CompiledCode, &[
        Variable { name: "SGLANG_JIT_CACHE_DIR", inside: "jit", unset: Elsewhere },
        variable("SGLANG_CACHE_DIR", InCache("sglang")),
    ]),
    cache("FlashInfer", CompiledCode, &[variable(FLASHINFER_BASE, InHome(""))]),
    cache("DeepGEMM", CompiledCode, &[
        variable("DG_JIT_CACHE_DIR", InHome(".deep_gemm")),
        variable("SGLANG_DG_CACHE_DIR", InCache("deep_gemm")),
    ]),
    cache("Numba", CompiledCode, &[variable("NUMBA_CACHE_DIR", Elsewhere)]),
    cache("CuPy", CompiledCode, &[variable("CUPY_CACHE_DIR", InHome(".cupy/kernel_cache"))]),
    cache("JAX", CompiledCode, &[variable("JAX_COMPILATION_CACHE_DIR", Untouched)]),
];

/// A larger download is linked to, and not copied. A client writes such a file only once.
const MAX_COPIED_BYTES: u64 = 64 << 10;
/// The extensions of files that hold nothing cached, and that a client would go on writing to.
const TRANSIENT_EXTENSIONS: [&str; 5] =
    ["lock", "log", "incomplete", "partial", "downloadInProgress"];

#[derive(Debug)]
pub(crate) struct IsolatedCaches {
    root: PathBuf,
    /// The names of the caches that were given files of the user's.
    mirrored: Vec<&'static str>,
}

impl IsolatedCaches {
    /// Makes the caches under `root`, whose owner removes them. The user's login is copied
    /// to `temporary`, which must be removed even if we are killed.
    pub(crate) fn empty(root: &Path, temporary: &Path) -> io::Result<Self> {
        let caches = Self { root: std::path::absolute(root)?, mirrored: Vec::new() };
        for cache in &CACHES {
            fs::create_dir_all(cache.folder(&caches.root))?;
        }
        remove_login(&caches.root);
        for name in HF_LOGIN_FILES {
            let Some(Ok(mut users)) = login_file(name).map(File::open) else { continue };
            // A copy, as a server that logs in would overwrite the user's file through a link.
            let copy = std::path::absolute(temporary)?.join(name);
            let mut private = File::options();
            private.write(true).create_new(true).mode(0o600);
            io::copy(&mut users, &mut private.open(&copy)?)?;
            symlink(copy, HUGGING_FACE.folder(&caches.root).join(name))?;
        }
        Ok(caches)
    }

    /// Fills each cache from the user's own, unless its variable will be `replaced`.
    pub(crate) fn mirror_the_users(&mut self, replaced: &[&str]) -> io::Result<()> {
        for cache in &CACHES {
            for variable in cache.variables.iter().filter(|it| !replaced.contains(&it.name)) {
                let Some(users) = variable.users_folder() else { continue };
                let ours = variable.folder(&cache.folder(&self.root));
                let part = if variable.name == FLASHINFER_BASE { ".cache/flashinfer" } else { "" };
                if mirror(&users.join(part), &ours.join(part), cache.holds)? {
                    self.mirrored.push(cache.name);
                }
            }
        }
        Ok(())
    }

    /// The variables, under `root`, of the caches that the user has in no one folder to mirror.
    pub(crate) fn unmirrored_under(root: &Path) -> Vec<(&'static str, PathBuf)> {
        let is_scattered =
            |it: &Variable| matches!(it.unset, Elsewhere) && env::var_os(it.name).is_none();
        let scattered = CACHES.iter().filter(|cache| cache.variables.iter().all(is_scattered));
        scattered.flat_map(|cache| cache.variables_under(root)).collect()
    }

    pub(crate) fn variables(&self) -> Vec<(String, Option<OsString>)> {
        let variables = CACHES.iter().flat_map(|cache| cache.variables_under(&self.root));
        variables.map(|(name, folder)| (name.into(), Some(folder.into()))).collect()
    }

    /// The caches that were written to after `since`.
    pub(crate) fn filled(&self, since: SystemTime) -> Vec<FilledCache> {
        let filled = |cache: &KnownCache| {
            let folder = cache.folder(&self.root);
            Some(FilledCache {
                name: cache.name,
                holds: cache.holds,
                written_bytes: written_bytes(&folder, since)?,
                variables: cache.variables_under(&self.root),
                has_users_files: self.mirrored.contains(&cache.name),
                folder,
            })
        };
        CACHES.iter().filter_map(filled).collect()
    }
}

impl KnownCache {
    fn folder(&self, root: &Path) -> PathBuf {
        root.join(self.name.to_lowercase().replace([' ', '.'], "-"))
    }

    fn variables_under(&self, root: &Path) -> Vec<(&'static str, PathBuf)> {
        let is_needed =
            |it: &&Variable| !matches!(it.unset, Untouched) || env::var_os(it.name).is_some();
        let needed = self.variables.iter().filter(is_needed);
        needed.map(|variable| (variable.name, variable.folder(&self.folder(root)))).collect()
    }
}

impl Variable {
    fn folder(&self, cache: &Path) -> PathBuf {
        cache.join(self.inside).components().collect()
    }

    fn users_folder(&self) -> Option<PathBuf> {
        let set = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let usual = || match self.unset {
            Untouched | Elsewhere => None,
            InCache(path) => {
                Some(set("XDG_CACHE_HOME").or(Some(env::home_dir()?.join(".cache")))?.join(path))
            }
            InHome(path) => Some(env::home_dir()?.join(path)),
            InTemporary(prefix) => {
                // A container often sets neither.
                let user = env::var("LOGNAME").or(env::var("USER")).unwrap_or("root".into());
                Some(env::temp_dir().join(format!("{prefix}{user}")))
            }
        };
        set(self.name).or_else(usual)?.canonicalize().ok()
    }
}

fn login_file(name: &str) -> Option<PathBuf> {
    HF_HOME.users_folder()?.join(name).canonicalize().ok()
}

/// The file of the user's Hugging Face login, if there is one.
pub(crate) fn login_token() -> Option<PathBuf> {
    login_file(HF_LOGIN_FILES[0])
}

/// Takes the user's Hugging Face login out of the caches under `root`.
pub(crate) fn remove_login(root: &Path) {
    for name in HF_LOGIN_FILES {
        let _ = fs::remove_file(HUGGING_FACE.folder(root).join(name));
    }
}

/// Returns whether there was anything to mirror.
fn mirror(users: &Path, ours: &Path, holds: CacheContents) -> io::Result<bool> {
    let mut has_any = false;
    for (file, metadata) in files_under(users) {
        let copy = ours.join(file.strip_prefix(users).unwrap_or(&file));
        if is_transient(&file) || copy.symlink_metadata().is_ok() {
            continue;
        }
        has_any = true;
        fs::create_dir_all(copy.parent().unwrap_or(ours))?;
        if metadata.is_symlink() && file.is_dir() {
            // A write inside a linked folder would be a write to the user's.
            let target = file.canonicalize()?;
            if !file.starts_with(&target) {
                mirror(&target, &copy, holds)?;
            }
        } else if metadata.is_symlink() {
            let stays_inside = file.canonicalize().is_ok_and(|target| target.starts_with(users));
            symlink(if stays_inside { fs::read_link(&file)? } else { file }, copy)?;
        } else if holds == Downloads && metadata.len() > MAX_COPIED_BYTES {
            symlink(&file, copy)?;
        } else if metadata.is_file() && File::open(&file).is_ok() {
            fs::copy(&file, &copy)?;
            // Build tools and `written_bytes` go by the modification time.
            File::open(&copy)?.set_modified(metadata.modified()?)?;
        }
    }
    Ok(has_any)
}

/// The size of the files in `folder` that were written after `since`, if any were.
pub(crate) fn written_bytes(folder: &Path, since: SystemTime) -> Option<u64> {
    let is_new = |(file, metadata): &(PathBuf, Metadata)| {
        metadata.is_file() && !is_transient(file) && metadata.modified().is_ok_and(|at| at >= since)
    };
    let written = files_under(folder).into_iter().filter(is_new);
    written.map(|(_, metadata)| metadata.len()).reduce(|a, b| a + b)
}

fn is_transient(file: &Path) -> bool {
    file.extension().is_some_and(|extension| TRANSIENT_EXTENSIONS.iter().any(|it| extension == *it))
}

/// Every file and link below `folder`. Links are not followed.
pub(crate) fn files_under(folder: &Path) -> Vec<(PathBuf, Metadata)> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => folders.push(entry.path()),
                Ok(metadata) => files.push((entry.path(), metadata)),
                Err(_) => {}
            }
        }
    }
    files
}
