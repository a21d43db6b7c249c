//! Linux namespaces, for the tests that mount a file system or need to be process 1.

use std::process::Command;

/// A command that runs its arguments in these new namespaces, or `None` if this system allows none.
pub(crate) fn unshare(namespaces: &[&str]) -> Option<Command> {
    let unshare = || {
        let mut unshare = end_to_end::command("unshare");
        unshare.args(["--user", "--map-root-user"]).args(namespaces);
        unshare
    };
    let works = unshare().arg("true").status().is_ok_and(|status| status.success());
    if !works {
        end_to_end::skip("no namespace can be made");
    }
    works.then(unshare)
}
