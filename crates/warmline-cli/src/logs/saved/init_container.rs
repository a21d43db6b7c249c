//! An init container's download, as the first part of its server's start.

use std::time::Duration;

use warmline::__private::report::Load;
use warmline::__private::timeline::{Attribute, BOOT, CONTAINER_START, Outcome};

use super::draft::SOURCE;
use crate::judge::INIT;
use crate::logs::envelope::labels::pod_of;

/// The possible gap from an init container's end to its server's first line. Their clocks may be a
/// second apart.
const GAP_SECONDS: std::ops::Range<f64> = -2.0..3600.0;

pub(super) fn is_init(load: &Load) -> bool {
    load.attributes().is_some_and(|attributes| attributes.flag(INIT))
}

/// The loads, with each init container's put into those of the first server to start after it.
pub(super) fn joined(mut loads: Vec<Load>) -> Vec<Load> {
    let mut index = 0;
    while let Some(init) = loads.get(index) {
        let mut leads = Vec::new();
        if is_init(init) && init.outcome == Outcome::Ok {
            leads.extend(loads.iter().map(|server| lead(init, server)));
        }
        // A container that restarts does so without its init container.
        let Some(first) = leads.iter().flatten().copied().reduce(f64::min) else {
            index += 1;
            continue;
        };
        let init = init.clone();
        for (server, lead) in loads.iter_mut().zip(leads) {
            if lead == Some(first) {
                prepend(&init, first, server);
            }
        }
        loads.remove(index);
    }
    loads
}

fn source(load: &Load) -> &str {
    load.attributes().and_then(|attributes| attributes.text(SOURCE)).unwrap_or_default()
}

/// How many seconds before `server` the load `init` began, if it prepared that start.
fn lead(init: &Load, server: &Load) -> Option<f64> {
    let [init_pod, server_pod] =
        [init, server].map(|load| pod_of(source(load)).unwrap_or(source(load)));
    if server.is_reload() || init_pod != server_pod {
        return None;
    }
    let lead = server.date()?.duration_since(init.date()?).as_secs_f64();
    GAP_SECONDS.contains(&(lead - init.seconds?)).then_some(lead.max(0.0))
}

fn prepend(init: &Load, lead: f64, server: &mut Load) {
    // In one stream, the server itself may have run the download, while its probe was counting.
    let is_own_container = source(init) != source(server);
    let mut spans = std::mem::take(&mut server.spans).into_iter();
    let Some(mut root) = spans.next() else { return };
    if is_own_container {
        root.attributes.set(CONTAINER_START, Attribute::Float(lead));
    }
    server.spans.push(root);
    server
        .spans
        .extend(init.spans.iter().filter(|span| !span.is_root() && span.name != BOOT).cloned());
    for mut span in spans {
        span.start = span.start.map(|start| start + lead);
        server.spans.push(span);
    }
    server.seconds = server.seconds.map(|seconds| seconds + lead);
    server.started_at.clone_from(&init.started_at);
    server.doubtful.extend(init.doubtful.iter().cloned());
    *server = Load::new(&server.to_timeline(), Duration::ZERO);
}
