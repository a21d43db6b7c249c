//! The tuned server for a shell, an image and a cluster. In each, every argument stays text.

use std::fmt::Write;
use std::path::Path;

use warmline::__private::text::one_line;

use super::word::Word;
use super::{DOCKERFILE_LINES, PATCH, Tuned, WARMLINE};
use crate::advise::Workload;
use crate::shell::{kubelet_literal, quoted};
use crate::tune::findings::{Candidate, median_start};
use crate::tune::out_folder::CACHES;

/// Where `--out` and this program are in the image.
const IMAGE_FOLDER: &str = "/var/cache/warmline";
const IMAGE_WARMLINE: &str = "/usr/local/bin/warmline";

impl Tuned<'_> {
    pub(super) fn shell_lines(&self, before_command: &str) -> String {
        let mut lines = String::new();
        for (name, value) in &self.variables {
            let _ = writeln!(lines, "export {name}={}", quoted(value));
        }
        let command = self.command(&self.warmline.to_string_lossy());
        let words = Vec::from_iter(command.iter().map(Word::for_a_shell));
        lines + before_command + &words.join(" ") + "\n"
    }

    pub(super) fn dockerfile(&self) -> String {
        let mut lines = Vec::new();
        for fix @ Candidate { name, change, .. } in &self.findings.kept {
            if !suits_an_image(fix, &self.findings.kept) {
                lines.push(format!(
                    "# {name} is left out, as the cache has your other files too. Tune with --cold."
                ));
                continue;
            }
            lines.extend(change.build_step.iter().map(|step| format!("RUN {}", list(step))));
            for name in change.caches.iter().filter_map(|folder| folder.file_name()?.to_str()) {
                // Whichever user the server runs as must be able to lock and add files.
                let path = format!("{CACHES}/{name}");
                lines.push(format!("COPY --from=tuned --chmod=777 {path} {IMAGE_FOLDER}/{path}"));
            }
        }
        if self.wrapper().is_some() {
            lines.push(format!("COPY --from=tuned {WARMLINE} {IMAGE_WARMLINE}"));
        }
        for (name, value) in self.image_variables() {
            let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('$', r"\$");
            lines.push(format!("ENV {name}=\"{value}\""));
        }
        if let Some(command) = self.image_command() {
            let words = Vec::from_iter(command.iter().map(|word| word.text.clone()));
            lines.push(if command.iter().any(|word| word.secret.is_some()) {
                format!("# The command has a secret, so it is only in {PATCH}.")
            } else {
                format!("ENTRYPOINT {}\nCMD []", list(&words))
            });
        }
        let out = quoted(&one_line(&self.out.to_string_lossy())).into_owned();
        let heading = if lines.is_empty() {
            "# There is nothing to add.".into()
        } else if lines.iter().any(|line| line.starts_with("COPY")) {
            format!("# Add these at the end, and build with --build-context tuned={out}")
        } else {
            "# Add these at the end.".into()
        };
        lines.insert(0, heading);
        lines.join("\n") + "\n"
    }

    /// A Kubernetes patch, as a pod's own variables and command would overrule those of the image.
    pub(super) fn patch(&self) -> String {
        let named = || Workload::named_after(&median_start(&self.findings.before).load.model);
        let workload = self.tune.workload.clone().or_else(named);
        let (name, container) =
            workload.as_ref().map_or(("server", "server"), |it| (&it.name, &it.container));
        let kind = workload.as_ref().map_or("Deployment", |workload| workload.kind);
        let mut patch = format!(
            "\
# For an image with the lines of {DOCKERFILE_LINES}. --workload sets the two names.
apiVersion: apps/v1
kind: {kind}
metadata:
  name: \"{name}\"
spec:
  template:
    spec:
      containers:
        - name: \"{container}\"
"
        );
        let command = self.image_command().unwrap_or_default();
        let mut variables = Vec::new();
        for (name, value) in self.image_variables() {
            let (name, value) = (string(name), string(&kubelet_literal(&value)));
            variables.push(format!("{{name: {name}, value: {value}}}"));
        }
        for name in command.iter().filter_map(|word| word.secret.as_ref()) {
            let from = format!("{{secretKeyRef: {{name: warmline-tune, key: {name}}}}}");
            variables.push(format!("{{name: {name}, valueFrom: {from}}}"));
        }
        if !variables.is_empty() {
            let _ = writeln!(
                patch,
                "          env:\n            - {}",
                variables.join("\n            - ")
            );
        }
        if !command.is_empty() {
            let words = Vec::from_iter(command.iter().map(Word::for_the_kubelet));
            let _ = writeln!(patch, "          command: {}\n          args: []", list(&words));
        }
        patch
    }

    /// A fix with a build step needs no variable in an image.
    fn image_variables(&self) -> Vec<(&str, String)> {
        let kept = &self.findings.kept;
        let fixes = kept.iter().filter(|fix| suits_an_image(fix, kept));
        let changes = fixes.map(|fix| &fix.change).filter(|it| it.build_step.is_none());
        let variables = changes.flat_map(|change| &change.variables);
        variables.map(|(name, value)| (name.as_str(), self.in_the_image(value))).collect()
    }

    /// The image's command, or `None` if no fix changes it.
    fn image_command(&self) -> Option<Vec<Word>> {
        let mut command = self.command(IMAGE_WARMLINE);
        for word in &mut command {
            word.text = self.in_the_image(&word.text);
        }
        (command.len() > self.tune.command.len()).then_some(command)
    }

    fn in_the_image(&self, text: &str) -> String {
        match Path::new(text).strip_prefix(self.out.join(CACHES)) {
            Ok(inside) => format!("{IMAGE_FOLDER}/{CACHES}/{}", inside.display()),
            Err(_) => text.into(),
        }
    }
}

/// A cache with the user's files must not be shipped, and so neither can a fix that needs it.
fn suits_an_image(fix: &Candidate, kept: &[Candidate]) -> bool {
    let needed = kept.iter().find(|other| fix.change.needs_cache_of == Some(&other.name));
    !fix.change.has_users_files && needed.is_none_or(|needed| !needed.change.has_users_files)
}

/// A JSON array, which both a Dockerfile and YAML take.
fn list(words: &[String]) -> String {
    format!("[{}]", Vec::from_iter(words.iter().map(|word| string(word))).join(", "))
}

/// A JSON string that is YAML too, which refuses or breaks lines at some bare characters.
fn string(text: &str) -> String {
    let mut escaped = String::new();
    for character in serde_json::Value::from(text).to_string().chars() {
        if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixes::ConfigChange;

    #[test]
    fn a_cache_with_the_users_files_keeps_out_only_itself_and_the_fix_that_needs_it() {
        for (private, expected) in [
            ("none", &["downloads", "compiled", "offline"][..]),
            ("compiled", &["downloads", "offline"]),
            ("downloads", &["compiled"]),
        ] {
            let kept = ["downloads", "compiled", "offline"].map(|name| {
                let change = ConfigChange {
                    has_users_files: name == private,
                    needs_cache_of: (name == "offline").then_some("downloads"),
                    ..ConfigChange::default()
                };
                Candidate { name: name.into(), risk: String::new(), change }
            });
            let shipped = kept.iter().filter(|fix| suits_an_image(fix, &kept));
            assert_eq!(Vec::from_iter(shipped.map(|fix| fix.name.as_str())), expected);
        }
    }
}
