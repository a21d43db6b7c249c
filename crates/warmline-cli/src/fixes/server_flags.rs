//! A server's own flags and variables, from the `fixes` of its profile.

use super::{ConfigChange, Proposal, ServingEffect, StartEvidence};
use crate::profile::ServerFix;
use crate::shell::command_line;

/// The profiles' fixes for the programs that this server runs.
pub(super) fn proposals(evidence: &StartEvidence<'_>) -> impl Iterator<Item = Proposal> {
    let runs = |fix: &&ServerFix| {
        fix.is_for(evidence.command) || evidence.processes.iter().any(|words| fix.is_for(words))
    };
    evidence.server_fixes.iter().filter(runs).map(|fix| Proposal {
        name: fix.name.clone(),
        risk: fix.risk.clone(),
        change: propose(fix, evidence),
    })
}

fn propose(fix: &ServerFix, evidence: &StartEvidence<'_>) -> Result<ConfigChange, String> {
    let mut commands = evidence.processes.iter().map(Vec::as_slice).chain([evidence.command]);
    if let Some(given) = commands.find_map(|words| fix.overruled_by(words)) {
        return Err(format!("{given} is given already"));
    }
    let processes = evidence.processes.iter().filter(|words| fix.is_for(words)).count();
    if fix.processes > 1 && processes < fix.processes {
        return Err(format!("{} runs fewer than {} processes", fix.program, fix.processes));
    }
    let is_shortened = |name: &str| fix.shortens.iter().any(|shortened| shortened == name);
    let seconds = evidence.seconds_in(|span| {
        is_shortened(&span.name) || span.phase.as_deref().is_some_and(is_shortened)
    });
    let steps = fix.shortens.join(" or ");
    if seconds == 0.0 {
        return Err(format!("the start had no {steps}"));
    }
    // Flags after a script's name would be the script's.
    if !fix.flags.is_empty() && !evidence.command.iter().any(|word| fix.is_program(word)) {
        let flags = command_line(&fix.flags);
        return Err(format!("a script starts {}; name it directly to try {flags}", fix.program));
    }
    Ok(ConfigChange {
        evidence: format!("{} spends {seconds:.1} s in {steps}", fix.program),
        could_save: seconds,
        variables: fix.variables.clone(),
        arguments: fix.flags.clone(),
        effect: fix.price.clone().map_or(ServingEffect::Possible, ServingEffect::Price),
        to_keep: format!("start {} with {}", fix.program, setting(fix)),
        ..ConfigChange::default()
    })
}

/// The hint for a server, started as `command`, whose workers each import the same modules. There
/// is none if the server decides how its workers start, and has no flag for that.
pub(crate) fn workers_hint(found: &str, command: &[String]) -> Option<String> {
    let fixes = ServerFix::built_in();
    if let Some(fix) = fixes.iter().find(|fix| fix.processes > 1 && fix.is_for(command)) {
        let advice = format!("{found}; start {} with {}", fix.program, setting(fix));
        return fix.overruled_by(command).is_none().then(|| super::hint(&advice, &fix.risk));
    }
    let is_the_users_script = command.iter().any(|word| word.ends_with(".py"));
    let advice = format!("{found}; import each only in the function that uses it");
    is_the_users_script.then(|| super::hint(&advice, "that function's first call is slower"))
}

fn setting(fix: &ServerFix) -> String {
    let variables = fix.variables.iter().map(|(name, value)| format!("{name}={value}"));
    command_line(&Vec::from_iter(variables.chain(fix.flags.iter().cloned())))
}
