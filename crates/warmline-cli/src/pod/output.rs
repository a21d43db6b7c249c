//! What `-o` takes: the formats of `warmline report`, and those of `kubectl get`.

use std::str::FromStr;

use clap::ValueEnum;
use warmline::__private::report::{Load, Report};

use super::spread;
use crate::report::{ReportFormat, export, show};
use crate::{CommandError, print};

#[derive(Clone, Copy, Debug)]
pub(super) enum PodFormat {
    Report(ReportFormat),
    Yaml,
    Name,
}

impl FromStr for PodFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "yaml" => Ok(Self::Yaml),
            "name" => Ok(Self::Name),
            "wide" => Ok(Self::Report(ReportFormat::Text)),
            _ => ReportFormat::from_str(text, false).map(Self::Report).map_err(|_| {
                let formats = ReportFormat::value_variants()
                    .iter()
                    .filter_map(ReportFormat::to_possible_value);
                let names: String = formats.map(|it| format!("{}, ", it.get_name())).collect();
                format!("expected {names}yaml, name or wide")
            }),
        }
    }
}

impl PodFormat {
    /// Prints the loads, and then exports them if asked.
    pub(super) fn show(self, loads: Vec<Load>, exports: bool) -> Result<(), CommandError> {
        let traces: Vec<_> = loads.iter().filter(|_| exports).map(Load::to_timeline).collect();
        match self {
            Self::Report(ReportFormat::Text) => {
                let spread = spread::tables(&loads);
                show(loads, ReportFormat::Text, false)?;
                print(&spread)?;
            }
            Self::Report(format) => show(loads, format, false)?,
            Self::Yaml => {
                let yaml = serde_saphyr::to_string(&Report::of(loads));
                print(&yaml.map_err(|error| CommandError::Unusable(error.to_string()))?)?;
            }
            Self::Name => {
                let names = loads.iter().filter_map(|load| load.attributes()?.text("k8s.pod.name"));
                print(&String::from_iter(names.map(|name| format!("pod/{name}\n"))))?;
            }
        }
        if exports { export(&traces) } else { Ok(()) }
    }
}
