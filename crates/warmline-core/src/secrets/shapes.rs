//! Secrets that need no name, as their shape gives them away.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::looks_generated;

struct SecretPattern {
    /// Substrings of which a match must have one. Looking for them is far quicker than the pattern.
    signs: &'static [&'static str],
    /// The pattern's one group is hidden, if `is_secret` accepts the whole match and the group.
    pattern: Regex,
    is_secret: fn(&str, &str) -> bool,
}

static PATTERNS: LazyLock<Vec<SecretPattern>> = LazyLock::new(|| {
    let shape = |signs, pattern: &str, is_secret: fn(&str, &str) -> bool| {
        Some(SecretPattern { signs, pattern: Regex::new(pattern).ok()?, is_secret })
    };
    let always = |_: &str, _: &str| true;
    let shapes = [
        // Only under `http` is any user a secret: in other schemes, `name@version` is common.
        shape(&["@"], r"https?://([^/?#\s]+)@", always),
        shape(&["@"], r"://([^/?#@:\s]+)@", |_, user| looks_generated(user)),
        // Go's MySQL driver has no scheme.
        shape(&["@tcp(", "@unix("], r"\w:(\S+)@(?:tcp|unix)\(", always),
        shape(
            &["/services/", "/webhooks/"],
            r"(?:slack\.com/services|/api/webhooks)/([\w/-]+)",
            always,
        ),
        // A password may have `/`, `#` or `@`, but `host:8000/a@b` and an image's digest are none.
        shape(&["@"], r#"://([^/?#@:\[\s]*:[^\s"]*)@(?:sha256:)?"#, |whole, user| {
            let after_colon = user.split_once(':').map_or("", |(_, after)| after);
            let after_port = after_colon.trim_start_matches(|digit: char| digit.is_ascii_digit());
            let has_port = after_port != after_colon && after_port.starts_with(['/', '?']);
            !has_port && !whole.ends_with("@sha256:")
        }),
        shape(&["curl"], r#"curl\b.*?[\s"'](?:-u|--user)["',=\s]*[^\s:"']*:([^\s"']+)"#, always),
        shape(
            &["PRIVATE KEY"],
            r"(?s)BEGIN[A-Z ]* PRIVATE KEY[A-Z ]*-----(.+?)(?:-----END|$)",
            always,
        ),
        shape(
            &["hf_", "gho_", "ghp_", "ghs_", "AKIA", "ASIA"],
            r"\b(?:hf_|gh[ops]_|AKIA|ASIA)([A-Za-z0-9]{16,})",
            always,
        ),
        // A model's name can begin with `sk-` too, but has short words between its hyphens.
        shape(&["sk-"], r"\bsk-([\w.-]{20,})", |_, key| {
            key.split(['-', '_', '.']).any(|part| part.len() >= 16)
        }),
        shape(
            &["github_pat_", "glpat-", "nvapi-", "eyJ", "AIza", "ya29.", "xoxb-"],
            r"\b(?:github_pat_|glpat-|nvapi-|eyJ|AIza|ya29\.|xoxb-)([\w.-]{20,})",
            always,
        ),
    ];
    shapes.into_iter().flatten().collect()
});

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    // A model may be named `hf_…`, but no real key is in lower case alone.
    if text.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte)) {
        return found;
    }
    for SecretPattern { signs, pattern, is_secret } in PATTERNS.iter() {
        if !signs.iter().any(|sign| text.contains(sign)) {
            continue;
        }
        for groups in pattern.captures_iter(text) {
            let secret = groups.get(1).filter(|secret| is_secret(&groups[0], secret.as_str()));
            found.extend(secret.map(|secret| secret.range()));
        }
    }
    if is_a_line_of_pem(text.trim()) {
        found.push(0..text.len());
    }
    found
}

/// Whether a line looks like the body of a PEM key. A log gives us such a key one line at a time.
fn is_a_line_of_pem(line: &str) -> bool {
    let has_many = |kind: fn(&u8) -> bool| line.bytes().filter(kind).count() >= 12;
    line.len() == 64
        && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && has_many(u8::is_ascii_uppercase)
        && has_many(u8::is_ascii_lowercase)
}
