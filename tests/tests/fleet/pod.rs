//! One embedding server, as a pod would run it.

use std::path::{Path, PathBuf};
use std::process::Command;

use end_to_end::{Collector, Running, binary, command, free_address};
use serde_json::{Value, json};

pub(crate) const MODEL: &str = "all-MiniLM-L6-v2";

pub(crate) struct Pod {
    pub(crate) process: Running,
    pub(crate) report: PathBuf,
    address: String,
}

/// What the pods share: a model cache that starts out empty, and a Collector.
pub(crate) struct Node<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) collector: &'a Collector,
}

impl Node<'_> {
    pub(crate) fn start(
        &self,
        name: &str,
        set_up: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Pod {
        let address = free_address();
        let report = self.folder.join(format!("{name}-{}.json", address.replace(':', "-")));
        let mut server = command(binary("embedding-server"));
        self.collector
            .receive(&mut server, "http/protobuf")
            .current_dir(self.folder)
            .args(["--address", &address])
            .env("HF_HUB_CACHE", self.folder.join("models"))
            .env("WARMLINE_REPORT_OUT", &report)
            .env("OTEL_RESOURCE_ATTRIBUTES", format!("service.instance.id={name}"));
        Pod { process: Running::start(set_up(&mut server)), report, address }
    }
}

impl Pod {
    pub(crate) fn ready(mut self) -> Self {
        self.process.until("it serves", |it| it.stdout().contains("serving on").then_some(()));
        self
    }

    pub(crate) fn exited(mut self) -> Self {
        self.process.wait();
        self
    }

    pub(crate) fn embed(&self) {
        let request = ureq::post(format!("http://{}/embed", self.address));
        request.config().proxy(None).build().send_json(json!({"text": "Hello."})).unwrap();
    }

    /// The pod's load, from its report: the truth that the fleet's figures are held against.
    pub(crate) fn load(&self) -> Value {
        let report: Value = serde_json::from_slice(&std::fs::read(&self.report).unwrap()).unwrap();
        report["loads"][0].clone()
    }
}
