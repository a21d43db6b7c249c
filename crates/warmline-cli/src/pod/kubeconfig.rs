//! Finds the cluster and the credentials by kubectl's rules, where kube's are stricter.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{self, AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};

/// Reads the kubeconfig, or else the pod's service account. An error is one line.
pub(super) async fn load(file: Option<&Path>, context: Option<&str>) -> Result<Config, String> {
    from_files(file, context).await.or_else(|error| {
        let in_pod = Config::incluster().ok().filter(|_| file.is_none() && context.is_none());
        // Further lines would quote the file, with its tokens.
        in_pod.ok_or_else(|| error.to_string().lines().next().unwrap_or_default().into())
    })
}

async fn from_files(file: Option<&Path>, context: Option<&str>) -> Result<Config, KubeconfigError> {
    let mut kubeconfig = file.map_or_else(from_environment, Kubeconfig::read_from)?;
    let mut own_proxy = None;
    if let Some(cluster) = cluster_of(&mut kubeconfig, context) {
        own_proxy = cluster.proxy_url.clone().filter(|url| !url.is_empty());
        if let Some(server) = cluster.server.as_mut().filter(|server| !server.contains("://")) {
            server.insert_str(0, "http://");
        }
    }
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;

    // Plain HTTP, as to `kubectl proxy`, never gets credentials.
    if config.cluster_url.scheme_str() == Some("http") {
        config.auth_info = AuthInfo::default();
    }
    // NO_PROXY doesn't overrule the cluster's own proxy, and HTTPS_PROXY is never for loopback.
    if let Some(url) = own_proxy {
        config.proxy_url = Some(url.parse().map_err(KubeconfigError::ParseProxyUrl)?);
    } else if config.cluster_url.host().is_some_and(is_loopback) {
        config.proxy_url = None;
    }
    Ok(config)
}

/// KUBECONFIG may list files that don't exist, beside one that does.
fn from_environment() -> Result<Kubeconfig, KubeconfigError> {
    let list = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let files: Vec<PathBuf> = std::env::split_paths(&list).filter(|file| file.exists()).collect();
    if files.is_empty() {
        return Kubeconfig::read();
    }
    files
        .iter()
        .try_fold(Kubeconfig::default(), |all, file| all.merge(Kubeconfig::read_from(file)?))
}

fn cluster_of<'a>(
    kubeconfig: &'a mut Kubeconfig,
    context: Option<&str>,
) -> Option<&'a mut config::Cluster> {
    let context = context.or(kubeconfig.current_context.as_deref())?;
    let name = &kubeconfig.contexts.iter().find(|it| it.name == context)?.context.as_ref()?.cluster;
    kubeconfig.clusters.iter_mut().find(|it| it.name == *name)?.cluster.as_mut()
}

fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
}
