//! The address by which `warmline run` can tell what the kubelet's probe does.

use super::manifest::Node;
use crate::shell::kubelet_literal;

/// The kubelet dials this address, so a server may listen on it alone.
pub(super) const POD_IP: &str = "K8S_POD_IP";

/// The URL for `--ready` if the container gives one, and what the user should know of that.
pub(super) fn ready_url(container: &Node) -> (Option<String>, Option<String>) {
    let mut why = None;
    for key in ["readinessProbe", "startupProbe"] {
        match container.at(&[key]).map(|probe| url_of(probe, container)) {
            Some(Ok(url)) => {
                return (
                    Some(url),
                    why.map(|why| format!("{why}, so its {key} tells when it is ready")),
                );
            }
            Some(Err(problem)) => _ = why.get_or_insert(format!("its {key} {problem}")),
            None => {}
        }
    }
    let why = why.unwrap_or_else(|| "it has no readiness or startup probe".into());
    (None, Some(format!("{why}, so only the server's log can tell when it is ready")))
}

fn url_of(probe: &Node, container: &Node) -> Result<String, String> {
    if let Some(tcp) = probe.at(&["tcpSocket"]) {
        return Ok(format!("tcp://{}", address(tcp, container)?));
    }
    let Some(http) = probe.at(&["httpGet"]) else {
        let kind = if probe.at(&["grpc"]).is_some() { "gRPC" } else { "exec" };
        return Err(format!("is of the kind {kind}, and not HTTP or TCP"));
    };
    if !http.items("httpHeaders").is_empty() {
        return Err("needs HTTP headers".into());
    }
    let scheme = http.scalar_at(&["scheme"]).unwrap_or("http").to_ascii_lowercase();
    let path = http.scalar_at(&["path"]).unwrap_or_default();
    let path = kubelet_literal(path.strip_prefix('/').unwrap_or(path));
    Ok(format!("{scheme}://{}/{path}", address(http, container)?))
}

fn address(action: &Node, container: &Node) -> Result<String, String> {
    // Knative's probes need no port.
    let first_port = || container.items("ports").first()?.scalar_at(&["containerPort"]);
    let port = action.scalar_at(&["port"]).or_else(first_port).ok_or("has no port")?;
    let declared = container.items("ports").iter().find(|it| it.scalar_at(&["name"]) == Some(port));
    let number = declared.and_then(|it| it.scalar_at(&["containerPort"])).unwrap_or(port);
    let undeclared = |_| format!("names the port {port:?}, which the container doesn't declare");
    let number: u16 = number.parse().map_err(undeclared)?;
    let host = match action.scalar_at(&["host"]) {
        Some(host) if host.contains(':') => format!("[{host}]"),
        Some(host) if !host.is_empty() => kubelet_literal(host),
        _ => format!("$({POD_IP})"),
    };
    Ok(format!("{host}:{number}"))
}
