//! Loads as a trace for Perfetto: a track for each process, with a slice for each step.
//!
//! The messages are the few fields that we use of Perfetto's `trace.proto`.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use prost::Message;
use warmline::__private::timeline::{
    Attribute, CRITICAL, PROCESS_PID, PROCESS_TITLE, RANK, ROOT, SpanIndex, Timeline, Times,
};

const SLICE_BEGIN: i32 = 1;
const SLICE_END: i32 = 2;
/// Any but 0, which is not valid.
const SEQUENCE: u32 = 1;

#[derive(Message)]
struct Trace {
    #[prost(message, repeated, tag = "1")]
    packet: Vec<TracePacket>,
}

#[derive(Message)]
struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    track_event: Option<TrackEvent>,
    #[prost(message, optional, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(uint64, optional, tag = "5")]
    parent_uuid: Option<u64>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    debug_annotations: Vec<DebugAnnotation>,
    #[prost(int32, tag = "9")]
    kind: i32,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, repeated, tag = "22")]
    categories: Vec<String>,
    #[prost(string, optional, tag = "23")]
    name: Option<String>,
}

#[derive(Message)]
struct DebugAnnotation {
    #[prost(bool, optional, tag = "2")]
    bool_value: Option<bool>,
    #[prost(int64, optional, tag = "4")]
    int_value: Option<i64>,
    #[prost(double, optional, tag = "5")]
    double_value: Option<f64>,
    #[prost(string, optional, tag = "6")]
    string_value: Option<String>,
    #[prost(string, tag = "10")]
    name: String,
}

/// A row of slices, of which any two are apart or one inside the other.
struct SliceTrack {
    uuid: u64,
    /// The ends of the slices that are open, outermost first.
    open: Vec<Duration>,
}

/// Loads that have dates keep their distances. Any other starts at zero.
pub(super) fn trace(loads: &[Timeline]) -> Vec<u8> {
    let date = |load: &Timeline| (load.times == Times::Dated).then_some(load.started_at);
    let first = loads.iter().filter_map(date).min().unwrap_or(SystemTime::UNIX_EPOCH);
    let mut writer = TraceWriter::default();
    for load in loads {
        writer.zero =
            date(load).and_then(|date| date.duration_since(first).ok()).unwrap_or_default();
        writer.load(load);
    }
    writer.packets.sort_by_key(|packet| packet.timestamp);
    Trace { packet: writer.packets }.encode_to_vec()
}

#[derive(Default)]
struct TraceWriter {
    packets: Vec<TracePacket>,
    tracks: u64,
    zero: Duration,
}

impl TraceWriter {
    fn load(&mut self, load: &Timeline) {
        let group = self.track(&load.model, None);
        let window = |index: SpanIndex| load.window(&load.spans()[index], Duration::ZERO);
        let mut steps = Vec::from_iter(0..load.spans().len());
        steps.sort_by_key(|&index| (window(index).start, std::cmp::Reverse(window(index).end)));

        let mut lanes = HashMap::<String, Vec<SliceTrack>>::new();
        let mut uuids = Vec::new();
        for index in steps {
            let (time, name) = (window(index), lane(load, index));
            let tracks = lanes.entry(name.clone()).or_default();
            for track in tracks.iter_mut() {
                while let Some(end) = track.open.pop_if(|end| *end <= time.start) {
                    self.end(track.uuid, end);
                }
            }
            let fits = |track: &SliceTrack| track.open.last().is_none_or(|&end| time.end <= end);
            let place = tracks.iter().position(fits).unwrap_or(tracks.len());
            if place == tracks.len() {
                tracks.push(SliceTrack { uuid: self.track(&name, Some(group)), open: Vec::new() });
                uuids.push((name, place));
            }
            tracks[place].open.push(time.end);
            self.event(time.start, begin(load, index, tracks[place].uuid));
        }
        for (name, place) in uuids {
            let track = &lanes[&name][place];
            track.open.iter().rev().for_each(|&end| self.end(track.uuid, end));
        }
    }

    fn track(&mut self, name: &str, parent_uuid: Option<u64>) -> u64 {
        self.tracks += 1;
        self.packets.push(TracePacket {
            trusted_packet_sequence_id: SEQUENCE,
            track_descriptor: Some(TrackDescriptor {
                uuid: self.tracks,
                name: name.into(),
                parent_uuid,
            }),
            ..TracePacket::default()
        });
        self.tracks
    }

    fn end(&mut self, track_uuid: u64, at: Duration) {
        self.event(at, TrackEvent { kind: SLICE_END, track_uuid, ..TrackEvent::default() });
    }

    fn event(&mut self, at: Duration, event: TrackEvent) {
        self.packets.push(TracePacket {
            timestamp: Some((self.zero + at).as_nanos().try_into().unwrap_or(u64::MAX)),
            trusted_packet_sequence_id: SEQUENCE,
            track_event: Some(event),
            track_descriptor: None,
        });
    }
}

fn lane(load: &Timeline, index: SpanIndex) -> String {
    let [pid, title, rank] =
        [PROCESS_PID, PROCESS_TITLE, RANK].map(|key| load.inherited(index, key));
    match (pid, title, rank) {
        (Some(pid), Some(title), _) => format!("{title} (pid {pid})"),
        (Some(pid), None, _) => format!("pid {pid}"),
        (None, _, Some(rank)) => format!("rank {rank}"),
        (None, _, None) => "steps".into(),
    }
}

fn begin(load: &Timeline, index: SpanIndex, track_uuid: u64) -> TrackEvent {
    let span = &load.spans()[index];
    let outcome = Attribute::Text(span.ending.outcome.as_str().into());
    let reason = span.ending.reason.clone().map(Attribute::Text);
    let facts = span.attributes.iter().chain([("outcome", &outcome)]);
    let facts = facts.chain(reason.iter().map(|reason| ("error", reason)));
    let critical = span.attributes.flag(CRITICAL).then(|| CRITICAL.into());
    TrackEvent {
        debug_annotations: facts.map(annotation).collect(),
        kind: SLICE_BEGIN,
        track_uuid,
        categories: span.phase.iter().cloned().chain(critical).collect(),
        name: Some(if index == ROOT { &load.model } else { &span.name }.clone()),
    }
}

fn annotation((key, value): (&str, &Attribute)) -> DebugAnnotation {
    let mut annotation = DebugAnnotation { name: key.into(), ..DebugAnnotation::default() };
    match value {
        Attribute::Text(text) => annotation.string_value = Some(text.clone()),
        Attribute::Integer(number) => annotation.int_value = Some(*number),
        Attribute::Float(number) => annotation.double_value = Some(*number),
        Attribute::Flag(flag) => annotation.bool_value = Some(*flag),
    }
    annotation
}
