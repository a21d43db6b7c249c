//! Compiling Python's source once, and not at every start.

use super::{ConfigChange, Fix, StartEvidence, variables};
use crate::count;
use crate::shell::command_line;

/// A slow core compiles this much source in a second.
const BYTES_PER_SECOND: f64 = 2e6;
/// `python -m compileall` would exit with 1 on torch, which ships a file for a newer Python.
const COMPILE_ALL: &str = "import compileall, os, sys; \
    [compileall.compile_dir(d, quiet=2, workers=0) if os.access(d, os.W_OK) \
    else sys.exit('cannot write to ' + d + '; put this line before USER') for d in sys.argv[1:]]";

pub(crate) const FIX: Fix = Fix { name: "bytecode", risk: "the image grows", propose };

fn propose(evidence: &StartEvidence<'_>) -> Result<ConfigChange, String> {
    let source = evidence.uncompiled;
    if source.is_unknown && evidence.seconds_in(|span| span.name.starts_with("import ")) > 0.0 {
        return Err("Python was kept from writing bytecode; tune the server without -B, -I or a \
                    script's PYTHONDONTWRITEBYTECODE"
            .into());
    }
    if source.files == 0 {
        return Err("no Python source had to be compiled".into());
    }
    let command = [&source.python, "-c", COMPILE_ALL].map(String::from);
    Ok(ConfigChange {
        evidence: found(source.files),
        could_save: (source.bytes as f64 / BYTES_PER_SECOND).min(evidence.total()),
        variables: variables(["PYTHONPYCACHEPREFIX"], &source.prefix.to_string_lossy()),
        to_keep: "compile the source when the image is built".into(),
        build_step: Some([&command[..], &source.folders].concat()),
        ..ConfigChange::default()
    })
}

pub(crate) fn hint(files: usize, folders: &[&str]) -> String {
    FIX.hint(&format!(
        "{}; when the image is built, run `python -m compileall -qq {} || true`",
        found(files),
        command_line(folders)
    ))
}

fn found(files: usize) -> String {
    format!("Python compiled {} with no bytecode", count(files, "source file"))
}
