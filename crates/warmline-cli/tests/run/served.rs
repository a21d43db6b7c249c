//! A server under `warmline run`, for as long as a test needs it.

use std::process::Command;

use end_to_end::{Running, free_address, get, repository, tools};
use serde_json::Value;

use crate::{Finished, Scene};

pub(crate) struct Served {
    pub(crate) scene: Scene,
    pub(crate) running: Running,
    /// The server's address.
    pub(crate) address: String,
    /// The address of warmline's own routes.
    pub(crate) ours: String,
}

impl Served {
    /// `ADDRESS` in a flag is the server's, and `child` adds the command that listens there.
    pub(crate) fn start(scene: Scene, flags: &[&str], child: impl Fn(&mut Command, &str)) -> Self {
        let (address, ours) = (free_address(), free_address());
        let mut flags: Vec<_> =
            flags.iter().map(|flag| flag.replace("ADDRESS", &address)).collect();
        flags.push(format!("--listen={ours}"));
        let mut warmline = scene.warmline(&Vec::from_iter(flags.iter().map(String::as_str)));
        child(&mut warmline, &address);
        Self { running: Running::start(&mut warmline), scene, address, ours }
    }

    /// Runs `script` after `prelude.py`, and then waits to be stopped.
    pub(crate) fn python(flags: &[&str], script: &str) -> Option<Self> {
        let python = tools()?.join("bin/venv-python");
        let program = format!("{}\n{script}\nuntil('never')", include_str!("prelude.py"));
        let flags = [flags, &["--python=off", "--stacks=off"]].concat();
        Some(Self::start(Scene::new().with("server.py", &program), &flags, |warmline, address| {
            warmline.env("PYTHONPATH", repository("python")).env_remove("PYTHONUNBUFFERED");
            warmline.arg(&python).args(["server.py", address]);
        }))
    }

    pub(crate) fn signal(&self, file: &str) {
        std::fs::write(self.scene.0.path().join(file), "").unwrap();
    }

    pub(crate) fn is_ready(&self) -> bool {
        get(&format!("http://{}/ready", self.ours)).is_some_and(|(status, _)| status == 200)
    }

    /// Waits until the load at `index` has ended.
    #[track_caller]
    pub(crate) fn load(&mut self, index: usize) -> Value {
        let scene = &self.scene;
        self.running.until(&format!("load {index} to end"), |_| {
            let report: Value = serde_json::from_str(&scene.read("report")).ok()?;
            report["loads"].get(index).filter(|load| load["outcome"] != "incomplete").cloned()
        })
    }

    #[track_caller]
    pub(crate) fn until_it_says(&mut self, words: &str) {
        let says = |run: &Running| run.stdout().contains(words) || run.stderr().contains(words);
        self.running.until(words, |run| says(run).then_some(()));
    }

    pub(crate) fn stop(self) -> Finished {
        self.running.signal("TERM");
        self.finish()
    }

    pub(crate) fn finish(self) -> Finished {
        self.scene.finish(self.running)
    }
}

pub(crate) fn seconds(load_or_span: &Value) -> f64 {
    load_or_span["seconds"].as_f64().unwrap_or_else(|| panic!("{load_or_span:#}"))
}

pub(crate) fn span<'a>(load: &'a Value, name: &str) -> &'a Value {
    let mut spans = load["spans"].as_array().unwrap().iter();
    spans.find(|span| span["name"] == name).unwrap_or_else(|| panic!("no {name} in {load:#}"))
}

/// The outcome, then `reload` and `doubtful` where they hold.
pub(crate) fn verdict(load: &Value) -> String {
    let mut words = vec![load["outcome"].as_str().unwrap()];
    if load["spans"][0]["attributes"]["reload"] == true {
        words.push("reload");
    }
    if !load["doubtful"].is_null() {
        words.push("doubtful");
    }
    words.join(" ")
}

pub(crate) fn verdicts(run: &Finished) -> Vec<String> {
    run.loads.iter().map(verdict).collect()
}

pub(crate) fn reason(load: &Value) -> &str {
    load["failure"]["reason"].as_str().unwrap_or_else(|| panic!("{load:#}"))
}
