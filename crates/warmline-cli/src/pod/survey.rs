//! The starts of the pods that exist now.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use warmline::__private::report::Load;

use super::cluster::PodSelector;
use super::log_reader::LogReader;
use super::names::SiblingModels;
use super::record::{Pod, PodEvent, PodRecord};
use super::start::PodStart;
use crate::CommandError;

const PODS_AT_ONCE: usize = 8;

/// The selected pods' starts, oldest first.
pub(super) async fn starts(
    reader: &LogReader,
    selection: &PodSelector,
) -> Result<Vec<Load>, CommandError> {
    let mut pods = reader.cluster.pods(selection).await?;
    pods.sort_by(|a, b| a.created.total_cmp(&b.created));
    check_container(reader.container.as_deref(), &pods)?;
    let events = match &pods[..] {
        [] => return Ok(Vec::new()),
        [pod] => reader.cluster.events(Some(&pod.uid)).await,
        _ => reader.cluster.events(None).await,
    };
    let mut events = events.map(by_pod).map_err(|problem| problem.to_string());

    let records = pods.into_iter().map(|pod| {
        let own = match &mut events {
            Ok(events) => Ok(events.remove(&pod.uid).unwrap_or_default()),
            Err(problem) => Err(problem.clone()),
        };
        PodRecord::new(pod, own)
    });
    let read = |mut record: PodRecord| async move {
        reader.read(&mut record).await;
        (PodStart::of(&record), record.pod)
    };
    let mut starts: Vec<_> = stream::iter(records).map(read).buffered(PODS_AT_ONCE).collect().await;

    let mut names = SiblingModels::default();
    starts.iter().for_each(|(start, pod)| names.learn(pod, start));
    starts.iter_mut().for_each(|(start, pod)| names.fill_in(pod, start));
    Ok(starts.into_iter().map(|(start, _)| start.load).collect())
}

fn by_pod(events: Vec<PodEvent>) -> HashMap<String, Vec<PodEvent>> {
    let mut by_pod: HashMap<_, Vec<_>> = HashMap::new();
    for event in events {
        by_pod.entry(event.pod_uid.clone()).or_default().push(event);
    }
    by_pod
}

fn check_container(named: Option<&str>, pods: &[Pod]) -> Result<(), CommandError> {
    let (Some(named), Some(first)) = (named, pods.first()) else { return Ok(()) };
    if pods.iter().flat_map(Pod::main_containers).any(|container| container.name == named) {
        return Ok(());
    }
    let names: Vec<_> = first.main_containers().map(|container| container.name.as_str()).collect();
    let (pod, names) = (&first.name, names.join(", "));
    Err(CommandError::Unusable(format!("{pod} has no container {named:?}; it has {names}")))
}
