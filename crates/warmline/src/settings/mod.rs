//! Settings, each from the first of: code or a flag, our variable, a `TS_*` variable,
//! `config.properties`, the default.

mod config_file;
mod lenient;
pub(crate) mod otel;
pub(crate) mod otlp;
mod unsupported;

use std::path::PathBuf;
use std::time::Duration;

use warmline_core::console;
use warmline_declarations::{Declarations, View, read_file};

use self::config_file::Configuration;
use crate::InitError;
use crate::env::{Env, RawSetting, parse_flag};
use crate::torchserve::{self, Mode, Properties};

const DEFAULT_ADDRESS: &str = "127.0.0.1:9464";
/// A supervised server may want 9464 itself, as OpenTelemetry's Prometheus exporters do.
const SUPERVISORS_ADDRESS: &str = "127.0.0.1:24964";

/// What code or flags have set.
#[derive(Debug, Default)]
pub(crate) struct Choices {
    pub(crate) service_name: Option<String>,
    pub(crate) listen: Option<String>,
    pub(crate) metrics_config: Option<PathBuf>,
    pub(crate) default_declarations: Option<String>,
    pub(crate) ts_config: Option<PathBuf>,
    pub(crate) mode: Option<Mode>,
    pub(crate) auto_detect: Option<bool>,
    pub(crate) log_dir: Option<PathBuf>,
    pub(crate) metrics_out: Option<PathBuf>,
    pub(crate) report_out: Option<PathBuf>,
    pub(crate) boot: Option<bool>,
    pub(crate) waterfall: Option<bool>,
    pub(crate) host_metrics: Option<bool>,
    pub(crate) shutdown_timeout: Option<Duration>,
    pub(crate) log_events: Option<bool>,
    pub(crate) required_models: Option<Vec<String>>,
    pub(crate) otel: otel::OtelChoices,
    pub(crate) pipeline: otel::ProgramsPipeline,
    pub(crate) is_supervisor: bool,
    pub(crate) is_supervised: bool,
    /// Another process has the port and the logs that `config.properties` speaks of.
    pub(crate) leaves_torchserves_outputs: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Listen {
    Off,
    /// Nobody asked for this address, so it is no error if it is taken.
    Default(&'static str),
    /// An address from `OTEL_CONFIG_FILE`, which may be meant for other programs too.
    Wanted(String),
    At {
        address: String,
        place: String,
    },
}

impl Listen {
    fn from(RawSetting { place, text }: RawSetting) -> Result<Self, InitError> {
        if parse_flag(&text) == Some(false) && text != "0" {
            return Ok(Self::Off);
        }
        let address = text.strip_prefix("http://").unwrap_or(&text).trim_end_matches('/');
        let address = match address.rsplit_once(':') {
            None if address.parse::<u16>().is_ok() => format!("127.0.0.1:{address}"),
            Some(("", port)) if port.parse::<u16>().is_ok() => format!("0.0.0.0:{port}"),
            Some((host, port)) if port.parse::<u16>().is_ok() && !host.contains('/') => {
                address.into()
            }
            _ => {
                let problem = format!(
                    "`{text}` is not a plain HTTP address; give one like `{DEFAULT_ADDRESS}`, or `off`"
                );
                return Err(InitError::setting(place, problem));
            }
        };
        Ok(Self::At { address, place })
    }
}

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) listen: Listen,
    pub(crate) declarations: Declarations,
    pub(crate) mode: Mode,
    pub(crate) auto_detect: bool,
    pub(crate) log_dir: PathBuf,
    pub(crate) metrics_out: Option<PathBuf>,
    pub(crate) report_out: Option<PathBuf>,
    pub(crate) boot: bool,
    pub(crate) waterfall: bool,
    pub(crate) log_events: bool,
    pub(crate) required_models: Vec<String>,
    /// How often the host is measured, if at all.
    #[cfg_attr(not(all(feature = "host", target_os = "linux")), allow(dead_code))]
    pub(crate) host_interval: Option<Duration>,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) otel: otel::OtelSettings,
}

impl Settings {
    pub(crate) fn resolve(choices: Choices, env: &Env) -> Result<Self, InitError> {
        let path =
            |chosen: Option<PathBuf>, name| chosen.or_else(|| env.text(name).map(PathBuf::from));
        let ts_config = path(choices.ts_config, "WARMLINE_TS_CONFIG");
        let torchserve = ts_config.map(|path| Properties::read(&path, env)).transpose()?;
        let torchserve = torchserve.as_ref();
        let property = |key| torchserve.map_or(Ok(None), |file| file.get(key));
        let property_flag = |key| torchserve.map_or(Ok(None), |file| file.flag(key));
        let raw = |name, key| env.get(name).map_or_else(|| property(key), |raw| Ok(Some(raw)));

        let metrics_config =
            match (path(choices.metrics_config, "WARMLINE_METRICS_CONFIG"), torchserve) {
                (None, Some(file)) => file.path("metrics_config")?,
                (path, _) => path,
            };
        let invalid = |problems| InitError::Declarations { problems };
        let mut declarations = match (metrics_config, torchserve, choices.default_declarations) {
            (Some(path), ..) => {
                let bytes =
                    read_file(&path).map_err(InitError::io(format!("read {}", path.display())))?;
                Declarations::valid(&bytes, path.display()).map_err(invalid)?
            }
            (None, Some(_), _) => torchserve::declarations(),
            (None, None, yaml) => {
                Declarations::valid(yaml.unwrap_or_default().as_bytes(), "declarations")
                    .map_err(invalid)?
            }
        };
        let is_wrapped = choices.is_supervisor || choices.is_supervised;
        let mut configuration = match Configuration::of(env) {
            Err(error) if is_wrapped => {
                error.to_string().lines().for_each(console::warn);
                console::warn(format!("{} is not used, so nothing is sent", config_file::VARIABLE));
                Configuration::default()
            }
            result => result?,
        };
        // The later view counts, and one that keeps a metric must win over one that drops it.
        configuration.views.sort_by_key(|view| view.drop != Some(true));
        prepend_views(&mut declarations, &configuration.views);
        // The child reads the same file, and its own exporter would find the port taken.
        if let Some(address) = configuration.prometheus_address.take_if(|_| choices.is_supervisor) {
            console::warn(format!("leaving {address} to the server's own exporter; set --listen"));
        }
        let wanted_address = configuration.prometheus_address.take().map(Listen::Wanted);
        let chosen_address = choices.listen.map(|text| RawSetting { place: "listen".into(), text });
        let default_address =
            if choices.is_supervisor { SUPERVISORS_ADDRESS } else { DEFAULT_ADDRESS };
        let given_address = chosen_address.or_else(|| env.get("WARMLINE_LISTEN"));
        let listen = match given_address.map(Listen::from).transpose()?.or(wanted_address) {
            Some(listen) => listen,
            None if choices.leaves_torchserves_outputs => Listen::Default(default_address),
            None if property_flag("enable_metrics_api")? == Some(false) => Listen::Off,
            None => match property("metrics_address")? {
                Some(address) => Listen::from(address)?,
                None => Listen::Default(
                    torchserve.map_or(default_address, |_| torchserve::METRICS_ADDRESS),
                ),
            },
        };
        let mode = match choices.mode {
            Some(mode) => mode,
            None if choices.leaves_torchserves_outputs
                && env.get("WARMLINE_METRICS_MODE").is_none() =>
            {
                Mode::Prometheus
            }
            None => match raw("WARMLINE_METRICS_MODE", "metrics_mode")? {
                Some(list) => list.parse(Mode::parse)?,
                None => torchserve.map_or(Mode::Prometheus, |_| Mode::Log),
            },
        };
        let auto_detect = match choices.auto_detect {
            Some(chosen) => chosen,
            None => raw("WARMLINE_AUTO_DETECT", "model_metrics_auto_detect")?
                .map_or(Ok(false), |flag| flag.flag())?,
        };
        let log_dir = path(choices.log_dir, "WARMLINE_LOG_DIR")
            .or_else(|| torchserve.and_then(|_| path(None, "METRICS_LOCATION")));
        let host_interval = match property("metric_time_interval")? {
            Some(seconds) => seconds.parse(whole_seconds)?,
            None => Duration::from_secs(torchserve.map_or(10, |_| 60)),
        };
        let host_metrics =
            choices.host_metrics.unwrap_or(property_flag("disable_system_metrics")? != Some(true));
        let log_events = choices.log_events.unwrap_or(false);
        let required_models = choices.required_models.unwrap_or_else(|| {
            let list = env.text("WARMLINE_REQUIRED_MODELS").unwrap_or_default();
            list.split(',').map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect()
        });

        let otel = otel::OtelSettings::resolve(choices.service_name, choices.otel, configuration)?;
        if otel.is_exponential_by_default {
            declarations.views.insert(0, View::all_exponential());
        }

        Ok(Self {
            listen,
            declarations,
            mode,
            auto_detect,
            log_dir: log_dir.unwrap_or_else(|| "logs".into()),
            metrics_out: path(choices.metrics_out, "WARMLINE_METRICS_OUT"),
            report_out: path(choices.report_out, "WARMLINE_REPORT_OUT"),
            boot: choices.boot.unwrap_or(true),
            waterfall: choices.waterfall.or(env.flag("WARMLINE_WATERFALL")?).unwrap_or(!log_events),
            log_events,
            required_models,
            host_interval: host_metrics.then_some(host_interval),
            shutdown_timeout: choices.shutdown_timeout.unwrap_or(Duration::from_secs(2)),
            otel,
        })
    }
}

/// Puts the views of `OTEL_CONFIG_FILE` before those of the metrics file, which so override them.
///
/// OpenTelemetry allows more than we do, so a list that we can't hold is halved until only the
/// offending views are left out. Views that need each other, as two that swap names do, can't be
/// added one by one.
fn prepend_views(declarations: &mut Declarations, views: &[View]) {
    if views.is_empty() {
        return;
    }
    match declarations.after_views(views) {
        Ok(with_views) => *declarations = with_views,
        Err(why) if views.len() == 1 => {
            console::warn(format!("{}: a view is ignored: {why}", config_file::VARIABLE));
        }
        Err(_) => {
            let (earlier, later) = views.split_at(views.len() / 2);
            prepend_views(declarations, later);
            prepend_views(declarations, earlier);
        }
    }
}

fn whole_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<u32>().ok().filter(|&seconds| seconds > 0);
    let seconds = seconds.ok_or(format!("`{text}` is not a whole number of seconds above 0"))?;
    Ok(Duration::from_secs(seconds.into()))
}

#[cfg(test)]
mod tests;
