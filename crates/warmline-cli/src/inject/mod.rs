//! `warmline inject`: a manifest in, and the same manifest out, with warmline in front of its server.

mod manifest;
mod probe;
mod template;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;

use self::manifest::Node;
use self::template::{InjectOptions, Injection, Template, default_image};
use crate::{CommandError, count, print, say};

const MAX_MANIFEST_BYTES: u64 = 32 << 20;
const RAY_KEEPS_COMMAND: &str = "ray.io/overwrite-container-cmd";

/// Put warmline in front of the server in a Kubernetes manifest, with no rebuild of its image.
///
/// Prints the changed manifest and exits with 0, or prints none of it and exits with 2.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  warmline inject --image registry.example.com/warmline:0.1.0 chat.yaml | kubectl apply -f -
  kubectl get deploy/chat -o yaml | warmline inject --command 'vllm serve' - | kubectl apply -f -
  warmline inject --remove chat.yaml")]
pub(crate) struct Inject {
    /// A manifest in YAML or JSON, or `-` for standard input.
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// The image that the pod copies warmline from [default: warmline:VERSION]
    #[arg(long, env = "WARMLINE_IMAGE", hide_env = true)]
    image: Option<String>,
    /// The server's container. Pods that have none of this name are left as they are.
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// The image's entry point, for a container with no `command`: words as in a shell, or a JSON list.
    #[arg(long, value_name = "ENTRY_POINT", value_parser = entry_point, allow_hyphen_values = true)]
    command: Option<EntryPoint>,
    /// Take warmline out again.
    #[arg(long)]
    remove: bool,
}

#[derive(Clone, Debug)]
struct EntryPoint(Vec<String>);

fn entry_point(text: &str) -> Result<EntryPoint, String> {
    let words = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text).map_err(|error| format!("not a JSON list: {error}"))?,
        false => shlex::split(text).ok_or("a quote is not closed")?,
    };
    if words.is_empty() { Err("it is empty".into()) } else { Ok(EntryPoint(words)) }
}

/// One pass over a manifest.
struct Pass {
    options: InjectOptions,
    removes: bool,
    pods: usize,
    /// The pods that have warmline, or with `removes` had it.
    matched: usize,
    added: usize,
    remarks: Vec<String>,
}

impl Inject {
    pub(crate) fn run(self) -> Result<(), CommandError> {
        let is_stdin = self.file.as_os_str() == "-";
        let source =
            if is_stdin { "standard input".into() } else { self.file.display().to_string() };
        let refuse = |why: String| CommandError::Unusable(format!("{source}: {why}"));
        let text = match is_stdin {
            true => read(io::stdin()),
            false => File::open(&self.file).and_then(read),
        };
        let text = text.map_err(|error| refuse(error.to_string()))?;

        let entry_point = self.command.map(|EntryPoint(words)| words);
        let options = InjectOptions {
            image: self.image,
            container: self.container,
            entry_point,
            entry_point_of: None,
        };
        let mut pass =
            Pass { options, removes: self.remove, pods: 0, matched: 0, added: 0, remarks: vec![] };
        let edited = manifest::edit(&text, |object| pass.object(object)).map_err(refuse)?;
        pass.remarks.iter().for_each(say);
        match pass {
            Pass { pods: 0, .. } => return Err(refuse("it has no pod and no pod template".into())),
            Pass { matched: 0, removes: true, .. } => say("no pod has warmline injected"),
            Pass { matched: 0, .. } => {
                return Err(refuse("none of its pods can take warmline".into()));
            }
            Pass { added: 1.., options: InjectOptions { image: None, .. }, .. } => say(format!(
                "the nodes need the image {}; name the one that you pushed with --image",
                default_image()
            )),
            _ => {}
        }
        if edited.rewritten > 0 {
            say(format!(
                "{} written anew and without comments, as a changed part is shared by an alias",
                count(edited.rewritten, "document")
            ));
        }
        print(&edited.text)
    }
}

fn read(file: impl Read) -> io::Result<String> {
    let file = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file);
    let mut bytes = Vec::new();
    if file.take(MAX_MANIFEST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_MANIFEST_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_MANIFEST_BYTES >> 20)));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        io::Error::other(format!("line {line} is not UTF-8"))
    })
}

impl Pass {
    fn object(&mut self, object: &mut Node) -> Result<(), String> {
        let kind = object.scalar_at(&["kind"]).unwrap_or_default().to_owned();
        if kind.ends_with("List") && object.get("items").is_some() {
            return object
                .items_mut("items")
                .into_iter()
                .flatten()
                .try_for_each(|it| self.object(it));
        }
        let name = object.scalar_at(&["metadata", "name"]);
        let name = name.or(object.scalar_at(&["metadata", "generateName"])).unwrap_or_default();
        let workload = name.trim_end_matches('-').to_owned();
        let version = object.scalar_at(&["apiVersion"]).unwrap_or_default();
        let takes_ports = !version.starts_with("serving.knative.dev/");
        // KubeRay runs a container's `command` before the `ray start` that it adds, unless told not to.
        let keeps_command = object.scalar_at(&["metadata", "annotations", RAY_KEEPS_COMMAND]);
        if version.starts_with("ray.io/") && keeps_command != Some("true") && !self.removes {
            self.pods += 1;
            self.remarks.push(format!(
                "{kind} {workload}: KubeRay writes its command, so it is left as it is; to give \
                 your own, set the annotation {RAY_KEEPS_COMMAND}"
            ));
            return Ok(());
        }

        let mut nodes = Vec::new();
        if kind == "Pod" {
            nodes.push(object)
        } else {
            find_templates(object, &mut nodes)
        }
        for node in nodes {
            let about = |words: &str| format!("{kind} {workload}: {words}");
            let mut template = Template { node, workload: &workload, takes_ports, remarks: vec![] };
            self.template(&mut template).map_err(|why| about(&why))?;
            self.remarks.extend(template.remarks.iter().map(|remark| about(remark)));
        }
        Ok(())
    }

    fn template(&mut self, template: &mut Template<'_>) -> Result<(), String> {
        self.pods += 1;
        if self.removes {
            self.matched += usize::from(template.remove()?);
            return Ok(());
        }
        let done = template.add(&mut self.options)?;
        self.matched += usize::from(!matches!(done, Injection::Skipped));
        self.added += usize::from(matches!(done, Injection::Added));
        Ok(())
    }
}

/// Finds pod templates by their shape, so that a LeaderWorkerSet's or a RayCluster's are found too.
fn find_templates<'a>(node: &'a mut Node, found: &mut Vec<&'a mut Node>) {
    for (key, child) in node.children_mut() {
        let is_named_so = key == "template" || key.ends_with("Template");
        if is_named_so && child.at(&["spec", "containers"]).is_some() {
            found.push(child);
        } else if key != "status" {
            find_templates(child, found);
        }
    }
}
