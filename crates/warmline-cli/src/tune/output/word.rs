//! A word of the tuned command. A secret is left out of it, and a variable stands in its place.

use warmline::__private::secrets::redacted_words;

use crate::shell::{kubelet_literal, quoted};

#[derive(Clone, Debug)]
pub(super) struct Word {
    /// The word, or only its leading `--flag=` if it has a secret.
    pub(super) text: String,
    /// The variable that holds the secret.
    pub(super) secret: Option<String>,
}

impl Word {
    pub(super) fn all(words: &[String]) -> Vec<Self> {
        let mut secrets = 0;
        let word = |(word, safe): (&String, String)| {
            if *word == safe {
                return Self { text: safe, secret: None };
            }
            secrets += 1;
            let flag = safe.split_inclusive('=').next().unwrap_or_default();
            let is_a_flag = flag.starts_with("--") && flag.ends_with('=') && word.starts_with(flag);
            let text = if is_a_flag { flag.into() } else { String::new() };
            Self { text, secret: Some(format!("WARMLINE_SECRET_{secrets}")) }
        };
        words.iter().zip(redacted_words(words)).map(word).collect()
    }

    /// The word quoted for a shell, which stops if the secret's variable is not set.
    pub(super) fn for_a_shell(&self) -> String {
        let Some(variable) = &self.secret else { return quoted(&self.text).into() };
        let flag = if self.text.is_empty() { "".into() } else { quoted(&self.text) };
        format!("{flag}\"${{{variable}:?set it to the argument that has a secret}}\"")
    }

    pub(super) fn for_the_kubelet(&self) -> String {
        let variable = self.secret.as_ref().map(|variable| format!("$({variable})"));
        kubelet_literal(&self.text) + &variable.unwrap_or_default()
    }

    pub(super) fn for_json(&self) -> String {
        let variable = self.secret.as_ref().map(|variable| format!("${variable}"));
        self.text.clone() + &variable.unwrap_or_default()
    }
}
