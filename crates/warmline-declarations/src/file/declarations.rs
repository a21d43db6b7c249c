//! A whole declarations file, beside the metrics that are built in.

use std::sync::LazyLock;

use super::check::{Fault, MAX_METRICS, Names};
use super::lints::{lints, replacing, view_lint};
use super::problem::{MAX_PROBLEMS, Place, Problem};
use super::read::FileReader;
use super::{Declaration, Section, View, shape_of, to_yaml};

/// Bounds the work of a check, which tries each view on each metric.
const MAX_VIEWS: usize = 1000;

/// The valid content of a declarations file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declarations {
    pub metrics: Vec<Declaration>,
    pub views: Vec<View>,
    /// With `ts_metrics`, requests and the host are measured under TorchServe's names alone.
    pub has_frontend_section: bool,
}

/// What reading a file gave.
#[derive(Debug)]
pub struct Loaded {
    /// `None` if any problem is an error.
    pub declarations: Option<Declarations>,
    /// Every error and warning, in file order.
    pub problems: Vec<Problem>,
}

fn read(bytes: &[u8]) -> FileReader {
    let mut reader = FileReader::default();
    reader.walk.documents(bytes).iter().for_each(|document| reader.document(document));
    reader
}

fn ours(text: &str) -> Vec<Declaration> {
    let metrics = read(text.as_bytes()).metrics.into_iter();
    let section = Section::BuiltIn;
    metrics.map(|(_, metric)| Declaration { section, ..metric }).collect()
}

const CORE: &str = include_str!("core.yaml");
const SERVING: &str = include_str!("serving.yaml");

impl Declarations {
    /// The declarations in a file's content, or all its errors.
    pub fn valid(bytes: &[u8], file: impl std::fmt::Display) -> Result<Self, String> {
        let Loaded { declarations, problems } = Self::check(bytes, false);
        declarations.ok_or_else(|| {
            let lines: Vec<_> = problems.iter().map(|problem| problem.in_file(&file)).collect();
            lines.join("\n")
        })
    }

    /// Checks a file's content, and looks for likely mistakes too.
    pub fn parse(bytes: &[u8]) -> Loaded {
        Self::check(bytes, true)
    }

    fn check(bytes: &[u8], warns: bool) -> Loaded {
        let refuse = |problem| Loaded { declarations: None, problems: vec![problem] };
        let reader = read(bytes);
        if let Some((place, _)) = reader.views.get(MAX_VIEWS) {
            let what = format!("over {MAX_VIEWS} views");
            return refuse(Problem::error(*place, what, "match several metrics with one glob"));
        }
        let (metric_places, metrics): (Vec<_>, _) = reader.metrics.into_iter().unzip();
        let (view_places, views): (Vec<_>, _) = reader.views.into_iter().unzip();
        let declarations =
            Self { metrics, views, has_frontend_section: reader.has_frontend_section };
        let mut problems = reader.walk.problems;
        problems.extend(declarations.clashes(&metric_places, &view_places));
        if warns {
            problems.extend(declarations.warnings(&metric_places, &view_places));
        }
        problems.sort();
        problems.dedup();
        Loaded {
            declarations: (!problems.iter().any(Problem::is_error)).then_some(declarations),
            problems,
        }
    }

    fn clashes(&self, metric_places: &[Place], view_places: &[Place]) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut names = Names::default();
        let first_rename = self.views.iter().position(|view| view.rename.is_some());
        for metric in self.built_in() {
            if let Some(Fault { what, fix }) = names.claim(metric, &shape_of(metric, &self.views)) {
                let place = first_rename.map_or(Place::START, |index| view_places[index]);
                problems.push(Problem::error(place, what, fix));
            }
        }
        for (metric, &place) in self.metrics.iter().zip(metric_places) {
            if problems.len() >= MAX_PROBLEMS {
                break;
            }
            if let Some(Fault { what, fix }) = names.claim(metric, &shape_of(metric, &self.views)) {
                problems.push(Problem::error(place, what, fix));
            }
        }
        problems
    }

    fn warnings(&self, metric_places: &[Place], view_places: &[Place]) -> Vec<Problem> {
        let (mut known, replaced) = self.built_in_and_replaced();
        known.extend(self.metrics.iter().take(MAX_METRICS));
        let metrics = self.metrics.iter().zip(metric_places).take(MAX_METRICS);
        let of_metrics = metrics.flat_map(|(metric, place)| {
            let shape = shape_of(metric, &self.views);
            let replacing = replaced
                .iter()
                .filter_map(|ours| replacing(metric, &shape, ours, &shape_of(ours, &self.views)));
            let all: Vec<_> = lints(metric, &shape).into_iter().chain(replacing).collect();
            all.into_iter().map(move |lint| (place, lint))
        });
        let views = self.views.iter().zip(view_places);
        let of_views = views.filter_map(|(view, place)| Some((place, view_lint(view, &known)?)));
        let all = of_metrics.chain(of_views).take(MAX_PROBLEMS);
        all.map(|(&place, Fault { what, fix })| Problem::warning(place, what, fix)).collect()
    }

    /// Our own metrics that apply beside this file.
    pub fn built_in<'a>(&self) -> impl Iterator<Item = &'a Declaration> + use<'a> {
        self.built_in_and_replaced().0.into_iter()
    }

    /// A file's metric replaces any built-in one whose name it takes. So no metric that we add can
    /// make a stored file invalid.
    pub fn built_in_and_replaced<'a>(&self) -> (Vec<&'a Declaration>, Vec<&'a Declaration>) {
        static ALWAYS: LazyLock<Vec<Declaration>> = LazyLock::new(|| ours(CORE));
        static OTEL_NAMED: LazyLock<Vec<Declaration>> = LazyLock::new(|| ours(SERVING));
        let mut files = Names::default();
        for metric in self.metrics.iter().take(MAX_METRICS) {
            files.claim(metric, &shape_of(metric, &self.views));
        }
        let is_free = |ours: &&Declaration| !files.has_any_of(ours, &shape_of(ours, &self.views));
        let otel_named = (!self.has_frontend_section).then(|| OTEL_NAMED.iter());
        ALWAYS.iter().chain(otel_named.into_iter().flatten()).partition(is_free)
    }

    /// These declarations with `views` before their own, or why the two don't go together.
    pub fn after_views(&self, views: &[View]) -> Result<Self, String> {
        let both = Self { views: [views, &self.views].concat(), ..self.clone() };
        let mut names = Names::default();
        for metric in both.built_in().chain(&both.metrics) {
            if let Some(Fault { what, fix }) = names.claim(metric, &shape_of(metric, &both.views)) {
                return Err(format!("with its views, {what}; {fix}"));
            }
        }
        Ok(both)
    }

    /// The numbers of metrics and of views.
    pub fn counts(&self) -> (usize, usize) {
        (self.metrics.len(), self.views.len())
    }

    /// The file again, with its aliases followed.
    pub fn to_yaml(&self) -> String {
        to_yaml(self.built_in().chain(&self.metrics), &self.views, self.has_frontend_section)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_own_files_are_faultless() {
        for text in [CORE, SERVING] {
            assert_eq!(read(text.as_bytes()).walk.problems, []);
        }
        assert_eq!(Declarations::parse(b"").problems, []);
    }
}
