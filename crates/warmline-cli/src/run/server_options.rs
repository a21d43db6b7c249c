//! The flags that say how to watch a server, which `run` and `bench` share.

use std::process::Command;
use std::time::Duration;

use clap::ValueEnum;

use super::probe::ReadyProbe;
use super::request::FirstRequest;
use crate::CommandError;
use crate::profile::{self, Candidates, ServerFix};

/// The environment variables that set the flags of [`ServerOptions`].
pub(super) const VARIABLES: [&str; 9] = [
    "WARMLINE_MODEL",
    "WARMLINE_READY",
    "WARMLINE_REQUEST",
    "WARMLINE_REQUEST_BODY",
    "WARMLINE_REQUEST_HEADER",
    "WARMLINE_PROFILE",
    "WARMLINE_PYTHON",
    "WARMLINE_STACKS",
    "WARMLINE_STALL_AFTER",
];

#[derive(Debug, clap::Args)]
pub(crate) struct ServerOptions {
    /// The model's name, for a server that doesn't report one itself [default: from its log, else the command's name]
    #[arg(long, value_name = "NAME", env = "WARMLINE_MODEL", hide_env = true)]
    pub(crate) model: Option<String>,
    /// The server is up when this URL answers with success.
    #[arg(long, value_name = "URL", env = "WARMLINE_READY", hide_env = true)]
    pub(crate) ready: Option<String>,
    /// Once the server is up, send one real request here, and count it as part of the start.
    #[arg(long, value_name = "URL", env = "WARMLINE_REQUEST", hide_env = true)]
    pub(crate) request: Option<String>,
    /// The request's body, which makes it a POST.
    #[arg(long, value_name = "TEXT|@FILE", env = "WARMLINE_REQUEST_BODY", hide_env = true)]
    #[arg(allow_hyphen_values = true)]
    request_body: Option<String>,
    /// A header of the request, as `Name: value`. Repeat the flag for more.
    #[arg(long, value_name = "HEADER", env = "WARMLINE_REQUEST_HEADER", hide_env = true)]
    request_header: Vec<String>,
    /// The profile to read the server's log by [default: detected]
    #[arg(long, value_name = "NAME|FILE", env = "WARMLINE_PROFILE", hide_env = true)]
    pub(super) profile: Option<String>,
    /// Whether to find the imports, downloads and model loads of a Python server.
    #[arg(long, value_enum, default_value_t, env = "WARMLINE_PYTHON", hide_env = true)]
    #[arg(ignore_case = true)]
    pub(super) python: OnOff,
    /// Whether to sample the server's stacks while it starts, which names its time and its stalls.
    #[arg(long, value_enum, default_value_t, env = "WARMLINE_STACKS", hide_env = true)]
    #[arg(ignore_case = true)]
    pub(super) stacks: OnOff,
    /// Say where the start is once it has stayed in one place for this long.
    #[arg(long, value_name = "DURATION", env = "WARMLINE_STALL_AFTER", hide_env = true)]
    #[arg(default_value = "20s", value_parser = stall_after)]
    pub(super) stall_after: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(super) enum OnOff {
    #[default]
    On,
    Off,
}

fn stall_after(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        time if time < Duration::from_secs(1) => Err("it must be 1s or more".into()),
        time => Ok(time),
    }
}

/// What the flags ask for, read and found usable.
pub(super) struct Plan {
    pub(super) probe: Option<ReadyProbe>,
    pub(super) request: Option<FirstRequest>,
    pub(super) profiles: Candidates,
}

impl ServerOptions {
    /// Fails as `warmline run` would with these flags.
    pub(crate) fn check(&self) -> Result<(), CommandError> {
        self.plan().map(drop)
    }

    pub(super) fn plan(&self) -> Result<Plan, CommandError> {
        let request = self.request().map_err(CommandError::Unusable)?;
        let probe = match &self.ready {
            Some(url) => Some(ReadyProbe::new(url).map_err(CommandError::Unusable)?),
            None => request.as_ref().map(|request| ReadyProbe::of_port(request.url.clone())),
        };
        let profiles = Candidates::new(self.profile.as_deref())?;
        Ok(Plan { probe, request, profiles })
    }

    pub(super) fn has_profile(&self, name: &str) -> bool {
        self.profile.as_ref().is_some_and(|profile| profile.eq_ignore_ascii_case(name))
    }

    /// The `fixes` of the built-in profiles, and of a file that `--profile` names.
    pub(crate) fn server_fixes(&self) -> Vec<ServerFix> {
        let chosen = self.profile.as_deref().and_then(|name| profile::named(name).ok());
        let mut fixes = chosen.map(|profile| profile.fixes.clone()).unwrap_or_default();
        for fix in ServerFix::built_in() {
            if !fixes.iter().any(|own| own.name == fix.name) {
                fixes.push(fix);
            }
        }
        fixes
    }

    /// The flags by which a `warmline run` in production would tell when the server is ready.
    pub(crate) fn flags_to_see_ready(&self) -> Vec<String> {
        let flags = [("--ready", &self.ready), ("--profile", &self.profile)].into_iter();
        flags.filter_map(|(flag, value)| Some([flag.into(), value.clone()?])).flatten().collect()
    }

    pub(super) fn request(&self) -> Result<Option<FirstRequest>, String> {
        // The variable has one header a line.
        let headers = self.request_header.iter().flat_map(|headers| headers.lines());
        match &self.request {
            Some(url) => FirstRequest::new(url, self.request_body.as_deref(), headers).map(Some),
            None if self.request_body.is_none() && self.request_header.is_empty() => Ok(None),
            None => Err("--request-body and --request-header need --request URL".into()),
        }
    }

    /// Gives these flags to a `warmline run` as variables, so that `ps` shows no body or header.
    pub(crate) fn pass_on(&self, run: &mut Command) {
        let python = if self.python == OnOff::On { "on" } else { "off" };
        let stacks = if self.stacks == OnOff::On { "on" } else { "off" };
        let stall_after = humantime::format_duration(self.stall_after).to_string();
        let headers = self.request_header.join("\n");
        let values = [
            self.model.as_deref(),
            self.ready.as_deref(),
            self.request.as_deref(),
            self.request_body.as_deref(),
            Some(headers.as_str()),
            self.profile.as_deref(),
            Some(python),
            Some(stacks),
            Some(&stall_after),
        ];
        // An empty variable counts as unset.
        run.envs(VARIABLES.into_iter().zip(values.map(Option::unwrap_or_default)));
    }
}
