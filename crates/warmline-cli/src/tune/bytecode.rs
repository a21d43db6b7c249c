//! Python's bytecode, kept apart from the user's with `PYTHONPYCACHEPREFIX`.
//!
//! The first start compiles all that it imports into a prefix of ours. That is the fix, and it
//! also lists the modules, each of which the user either has bytecode for or lacks it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::bench::files_under;
use crate::fixes::Uncompiled;

pub(super) const PREFIX: &str = "PYTHONPYCACHEPREFIX";
pub(super) const DONT_WRITE: &str = "PYTHONDONTWRITEBYTECODE";
/// A folder is named if it has one part in this many of the source that lacks bytecode.
const NAMED_PART: u64 = 200;

#[derive(Debug, Default)]
pub(super) struct Bytecode {
    pub(super) uncompiled: Uncompiled,
    /// The source file of every module that the server imported.
    pub(super) sources: Vec<PathBuf>,
    /// The user's own valid files, each with its place under a prefix.
    existing: Vec<(PathBuf, PathBuf)>,
}

impl Bytecode {
    pub(super) fn survey(prefix: &Path) -> Self {
        let mut survey = Self::default();
        let mut folders: BTreeMap<PathBuf, u64> = BTreeMap::new();
        let mut tag = String::new();
        for (ours, _) in files_under(prefix) {
            let Some(module) = Module::of(&ours, prefix) else { continue };
            let Ok(source) = module.source.metadata() else {
                // Its source was a temporary file.
                let _ = fs::remove_file(&ours);
                continue;
            };
            survey.sources.push(module.source.clone());
            tag = module.tag;
            if is_valid(&module.users, &ours) {
                survey.existing.push((module.users, module.place));
            } else {
                survey.uncompiled.files += 1;
                survey.uncompiled.bytes += source.len();
                *folders.entry(import_root(&module.source).into()).or_default() += source.len();
            }
        }
        folders.retain(|_, bytes| *bytes >= survey.uncompiled.bytes / NAMED_PART);
        let is_outermost = |folder: &&PathBuf| {
            !folder.ancestors().skip(1).any(|outer| folders.contains_key(outer))
        };
        let named = folders.keys().filter(is_outermost);
        survey.uncompiled.folders = named.map(|folder| folder.display().to_string()).collect();
        survey.uncompiled.python = interpreter(&tag, folders.keys().chain(&survey.sources));
        survey.uncompiled.is_unknown = survey.sources.is_empty();
        survey.uncompiled.prefix = prefix.into();
        survey
    }

    /// The variables under which Python finds the user's bytecode and writes none beside it. A new
    /// container's workers do gain from what its first process compiles, so that goes to `folder`.
    pub(super) fn as_in_a_new_container(
        &self,
        folder: &Path,
    ) -> io::Result<(&'static str, OsString)> {
        if self.uncompiled.files == 0 || is_set(DONT_WRITE) {
            return Ok((DONT_WRITE, "1".into()));
        }
        // Python replaces a file, and never writes through a link.
        for (users, place) in &self.existing {
            let link = folder.join(place);
            fs::create_dir_all(link.parent().unwrap_or(folder))?;
            std::os::unix::fs::symlink(users, link)?;
        }
        Ok((PREFIX, folder.into()))
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

struct Module {
    /// The path of the module's bytecode, relative to a prefix.
    place: PathBuf,
    source: PathBuf,
    /// Where the user's bytecode for the module would be.
    users: PathBuf,
    /// The interpreter's cache tag, as in `cpython-312`.
    tag: String,
}

impl Module {
    /// `PREFIX/a/b.cpython-312.pyc` is made from `/a/b.py`.
    fn of(ours: &Path, prefix: &Path) -> Option<Self> {
        let place = ours.strip_prefix(prefix).ok()?;
        let file = place.file_name()?.to_str()?;
        let mut parts = file.strip_suffix(".pyc")?.split('.');
        let (name, tag) = (parts.next()?, parts.next()?);
        let folder = Path::new("/").join(place.parent()?);
        let users = match std::env::var_os(PREFIX).filter(|_| is_set(PREFIX)) {
            Some(prefix) => std::path::absolute(prefix).ok()?.join(place),
            None => folder.join("__pycache__").join(file),
        };
        let source = folder.join(format!("{name}.py"));
        Some(Self { place: place.into(), source, users, tag: tag.into() })
    }
}

/// A header has 4 bytes of version, 4 of flags, and then the source's time and size, or its hash.
fn is_valid(users: &Path, fresh: &Path) -> bool {
    let header = |path| {
        let mut header = [0; 16];
        File::open(path).and_then(|mut file| file.read_exact(&mut header)).ok().map(|()| header)
    };
    let (Some(users), Some(fresh)) = (header(users), header(fresh)) else { return false };
    let has_a_hash = users[4] & 1 == 1;
    users == fresh || (has_a_hash && users[..4] == fresh[..4])
}

/// The folder on `sys.path` that `source` was found in.
fn import_root(source: &Path) -> &Path {
    let folders = || source.ancestors().skip(1);
    let installed =
        folders().find(|it| it.ends_with("site-packages") || it.ends_with("dist-packages"));
    let own = || folders().find(|folder| !folder.join("__init__.py").exists());
    installed.or_else(own).unwrap_or(source)
}

/// The Python that wrote bytecode with this `tag`, as an image may have several.
fn interpreter<'a>(tag: &str, mut folders: impl Iterator<Item = &'a PathBuf>) -> String {
    let minor = tag.strip_prefix("cpython-3");
    let name = minor.map_or("python3".into(), |minor| format!("python3.{minor}"));
    let beside = |folder: &PathBuf| {
        folder.ancestors().map(|prefix| prefix.join("bin").join(&name)).find(|path| path.exists())
    };
    folders.find_map(beside).map_or(name, |path| path.display().to_string())
}
