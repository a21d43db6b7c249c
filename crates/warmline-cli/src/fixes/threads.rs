//! As many threads as the CPU quota pays for. Libraries start one for each core that they see.

use warmline::__private::timeline::evidence::THROTTLED_SECONDS;
use warmline::__private::usage::Cgroup;

use super::{ConfigChange, Fix, ServingEffect, StartEvidence, variables};

const VARIABLES: [&str; 4] =
    ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"];

pub(super) const FIX: Fix = Fix {
    name: "threads",
    risk: "the number must follow the CPU limit when that changes",
    propose,
};

fn propose(evidence: &StartEvidence<'_>) -> Result<ConfigChange, String> {
    if let Some(name) = VARIABLES.iter().find(|name| std::env::var_os(name).is_some()) {
        return Err(format!("{name} is set already"));
    }
    let quota = Cgroup::of_process().quota().ok_or("there is no CPU quota")?.cores;
    let (threads, visible) = (quota.ceil() as u32, visible_cores());
    if threads >= visible {
        return Err("the CPU quota covers every core".into());
    }
    Ok(ConfigChange {
        evidence: format!("the server sees {visible} cores, and its quota is {quota:.1}"),
        could_save: evidence.counted(THROTTLED_SECONDS),
        variables: variables(VARIABLES, &threads.to_string()),
        effect: ServingEffect::Possible,
        to_keep: "set these variables beside the CPU limit".into(),
        ..ConfigChange::default()
    })
}

#[cfg(target_os = "linux")]
fn visible_cores() -> u32 {
    rustix::thread::sched_getaffinity(None).map_or(1, |cores| cores.count())
}

#[cfg(not(target_os = "linux"))]
fn visible_cores() -> u32 {
    1
}
