//! A profile's `fixes`: flags and variables of the server's own that may shorten its start.

use warmline::__private::declarations::{Fields, Node, Walk};

use super::built_in::BUILT_IN;

const KEYS: &[&str] =
    &["name", "program", "flags", "env", "unless", "shortens", "processes", "risk", "price"];

#[derive(Clone, Debug)]
pub(crate) struct ServerFix {
    pub(crate) name: String,
    /// The name of the server's command, or of its Python package.
    pub(crate) program: String,
    pub(crate) flags: Vec<String>,
    pub(crate) variables: Vec<(String, String)>,
    /// Flags that rule the fix out, besides those that it sets.
    unless: Vec<String>,
    /// The steps or phases that the fix can save time in.
    pub(crate) shortens: Vec<String>,
    /// The fix is for a server with at least this many processes.
    pub(crate) processes: usize,
    pub(crate) risk: String,
    /// What the fix is known to cost a server that is ready.
    pub(crate) price: Option<String>,
}

impl ServerFix {
    /// The fixes of every built-in profile. No pattern is compiled for this.
    pub(crate) fn built_in() -> Vec<Self> {
        let mut fixes = Vec::new();
        for file in BUILT_IN {
            let mut walk = Walk::default();
            for document in walk.documents(file.yaml) {
                let fields = walk.fields(&document, &["fixes"]);
                fixes.extend(Self::read_all(&mut walk, &fields));
            }
        }
        fixes
    }

    /// `profile` has the keys of a whole profile.
    pub(super) fn read_all(walk: &mut Walk, profile: &Fields) -> Vec<Self> {
        items(walk, profile, "fixes").iter().map(|node| Self::read(walk, node)).collect()
    }

    fn read(walk: &mut Walk, node: &Node) -> Self {
        let fields = walk.fields(node, KEYS);
        let mut text = |key| fields.get(key).and_then(|node| walk.text(node));
        let [name, program, risk, price] = ["name", "program", "risk", "price"].map(&mut text);
        for key in ["name", "program", "shortens", "risk"] {
            if fields.get(key).is_none() {
                walk.error(node.place, format!("this fix has no `{key}`"), "add it");
            }
        }
        if fields.get("flags").is_none() && fields.get("env").is_none() {
            walk.error(node.place, "this fix changes nothing", "give `flags` or `env`");
        }
        let processes = fields.get("processes").and_then(|node| {
            walk.parsed(node, "a number of processes", "write it as 3", |text| text.parse().ok())
        });
        let variables = items(walk, &fields, "env").iter().filter_map(|node| {
            walk.parsed(node, "a variable", "write it as NAME=value, on one line", variable)
        });
        let variables = variables.collect();
        let [flags, unless, shortens] = ["flags", "unless", "shortens"].map(|key| {
            items(walk, &fields, key).iter().filter_map(|node| walk.text(node)).collect()
        });
        Self {
            name: name.unwrap_or_default(),
            program: program.unwrap_or_default(),
            flags,
            variables,
            unless,
            shortens,
            processes: processes.unwrap_or(1),
            risk: risk.unwrap_or_default(),
            price,
        }
    }

    /// As in `/bin/vllm`, or `vllm.entrypoints.openai.api_server` after `python -m`.
    pub(crate) fn is_program(&self, word: &str) -> bool {
        let is_a_module =
            word.strip_prefix(&self.program).is_some_and(|rest| rest.starts_with('.'));
        is_a_module || word.rsplit('/').next() == Some(&self.program)
    }

    /// A process may have replaced its command line with a title, as in `gunicorn: worker [app]`.
    pub(crate) fn is_for(&self, command: &[String]) -> bool {
        let title = command.first().and_then(|title| title.split_once(": "));
        title.is_some_and(|(name, _)| name == self.program)
            || command.iter().any(|word| self.is_program(word))
    }

    /// The flag or variable by which the user has made this choice already.
    pub(crate) fn overruled_by(&self, command: &[String]) -> Option<&str> {
        let mut flags = self.flags.iter().filter(|flag| flag.starts_with('-')).chain(&self.unless);
        let is_given = |flag: &&String| {
            command.iter().any(|word| word.split('=').next() == Some(flag.as_str()))
        };
        let mut names = self.variables.iter().map(|(name, _)| name);
        let found =
            flags.find(is_given).or_else(|| names.find(|name| std::env::var_os(name).is_some()));
        found.map(String::as_str)
    }
}

fn items<'a>(walk: &mut Walk, fields: &'a Fields, key: &str) -> &'a [Node] {
    super::read::one_or_many(walk, fields.get(key))
}

fn variable(text: &str) -> Option<(String, String)> {
    let (name, value) = text.split_once('=')?;
    let is_a_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_a_name && !value.contains(char::is_control)).then(|| (name.into(), value.into()))
}
