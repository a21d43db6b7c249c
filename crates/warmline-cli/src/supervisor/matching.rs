//! Fits a line's series to its declaration. Where TorchServe would lose or mislabel a value, this
//! gets it right or refuses it with the reason.

use warmline::__private::cache::Cache;
use warmline::__private::declarations::{Declaration, HOSTNAME, Kind, Section, units};
use warmline::__private::drops::Reason;
use warmline::__private::store::{Binding, Error, Registry, position};
use warmline::__private::torchserve::metric_line::Header;

/// The dimensions that TorchServe's API adds to a call, whether or not its metric declares them.
const ADDED_BY_THE_CLIENT: [&str; 3] = ["ModelName", "Level", HOSTNAME];

pub(super) struct SeriesMatch {
    pub(super) binding: Binding,
    pub(super) values: Vec<String>,
    /// The sizes of the line's unit and of the declared one.
    pub(super) units: (f64, f64),
    /// What was assumed, if anything was.
    pub(super) caveat: Option<String>,
}

pub(super) struct RejectedLine {
    pub(super) reason: Reason,
    pub(super) message: String,
}

/// A line's dimensions, under their declared names.
struct Paired {
    names: Vec<String>,
    values: Vec<String>,
    is_by_position: bool,
}

pub(super) fn fit(cache: &Cache, header: &Header) -> Result<SeriesMatch, RejectedLine> {
    let name = &header.name;
    let refuse =
        |reason, why: &str| RejectedLine { reason, message: format!("metric `{name}`: {why}") };
    let not_a_type =
        |word| refuse(Reason::WrongKind, &format!("`{word}` is not COUNTER, GAUGE or HISTOGRAM"));
    let kind = header.kind().map_err(not_a_type)?;
    if kind.is_none() && cache.metric(name).is_none() {
        return Err(refuse(
            Reason::Undeclared,
            "it is not declared, and its line has no `#type:`; declare it",
        ));
    }
    let metric =
        cache.find(name, &|| detected(header, kind.unwrap_or(Kind::Gauge))).map_err(explain)?;
    let declaration = &metric.profile.declaration;

    if declaration.section == Section::BuiltIn {
        return Err(refuse(Reason::WrongKind, "it is warmline's own; choose another name"));
    }
    let steps_both_ways = (kind, declaration.kind) == (Some(Kind::Counter), Kind::UpDownCounter);
    if let Some(kind) = kind.filter(|&kind| kind != declaration.kind && !steps_both_ways) {
        return Err(refuse(
            Reason::WrongKind,
            &format!("it is declared a {}, and sent as a {kind}", declaration.kind),
        ));
    }
    let no_conversion =
        || format!("`{}` can't be converted to its declared `{}`", header.unit, declaration.unit);
    let units = units::sizes(&header.unit, &declaration.unit)
        .ok_or_else(|| refuse(Reason::WrongUnit, &no_conversion()))?;

    let given: Vec<_> = header.dimensions.iter().map(|(name, _)| name.as_str()).collect();
    let mismatch =
        format!("it is declared with {:?}, and sent with {given:?}", declaration.dimensions);
    let wrong = || refuse(Reason::WrongDimensions, &mismatch);
    let Paired { mut names, mut values, is_by_position } =
        pair_up(declaration, &header.dimensions).ok_or_else(wrong)?;
    let declared = declaration.all_dimensions();
    let host =
        declared.iter().find(|name| name.eq_ignore_ascii_case(HOSTNAME) && !names.contains(name));
    if let Some((name, value)) = host.zip(header.hostname.as_ref()) {
        names.push(name.clone());
        values.push(value.clone());
    }
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    Ok(SeriesMatch {
        binding: cache.bind_exactly(&metric, None, &names).map_err(|_| wrong())?,
        values,
        units,
        caveat: is_by_position
            .then(|| format!("metric `{name}`: {mismatch}; they are matched by position")),
    })
}

fn detected(header: &Header, kind: Kind) -> Declaration {
    let unit = if header.unit.is_empty() { units::UNKNOWN } else { &header.unit };
    let declaration = Declaration::new(kind, &header.name, unit)
        .dimensions(header.dimensions.iter().map(|(name, _)| name));
    Declaration {
        section: if header.plain { Section::Plain } else { Section::Model },
        ..declaration
    }
}

fn explain(error: Error) -> RejectedLine {
    RejectedLine { reason: Reason::Undeclared, message: error.to_string() }
}

fn pair_up(declaration: &Declaration, given: &[(String, String)]) -> Option<Paired> {
    let mut unfilled = declaration.all_dimensions();
    let (mut names, mut values, mut undeclared) = (Vec::new(), Vec::new(), Vec::new());
    for (name, value) in given {
        match position(&unfilled, name) {
            Some(place) => {
                names.push(unfilled.remove(place));
                values.push(value.clone());
            }
            None => undeclared.push((name, value)),
        }
    }
    unfilled.retain(|name| !name.eq_ignore_ascii_case(HOSTNAME));
    if undeclared.len() > unfilled.len() {
        undeclared.retain(|(name, _)| !ADDED_BY_THE_CLIENT.contains(&name.as_str()));
    }
    if undeclared.is_empty() {
        return Some(Paired { names, values, is_by_position: false });
    }
    if undeclared.len() != unfilled.len() {
        return None;
    }
    names.extend(unfilled);
    values.extend(undeclared.into_iter().map(|(_, value)| value.clone()));
    Some(Paired { names, values, is_by_position: true })
}
