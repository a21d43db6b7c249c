//! Reading from the API server. Nothing here writes.

use std::fmt::{self, Debug};
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ListParams, NotUsed, Object};
use kube::client::AuthError;
use kube::core::Selector;
use kube::{Api, Client, Resource};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use warmline::__private::secrets::redacted;
use warmline::__private::text::one_line;

use super::record::{Pod, PodEvent};
use super::target::PodTarget;
use super::{client, kubeconfig};
use crate::CommandError;
use crate::http_client::root_cause;

const TIMEOUT: Duration = Duration::from_secs(60);
/// A pod is large once it is decoded.
pub(super) const PAGE: u32 = 100;

#[derive(Clone)]
pub(super) struct Cluster {
    client: Client,
    /// `None` for every namespace.
    namespace: Option<String>,
    address: String,
}

/// The flags that choose a cluster, as kubectl has them.
#[derive(Debug, clap::Args)]
pub(super) struct ClusterFlags {
    /// The namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Every namespace, whatever -n says.
    #[arg(short = 'A', long, conflicts_with = "target")]
    all_namespaces: bool,
    /// The context of the kubeconfig [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// Which pods to read.
#[derive(Clone, Debug, Default)]
pub(super) struct PodSelector {
    pub(super) labels: Option<String>,
    pub(super) fields: Option<String>,
}

/// What every kind of workload has in common.
type AnyWorkload = Object<WorkloadSpec, NotUsed>;

#[derive(Clone, Debug, Deserialize)]
struct WorkloadSpec {
    selector: LabelSelector,
}

/// Why a request failed.
#[derive(Clone, Debug)]
pub(super) struct ApiError {
    words: String,
    /// Whether the API server was away or busy, and so may answer later.
    pub(super) is_transient: bool,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl From<ApiError> for CommandError {
    fn from(problem: ApiError) -> Self {
        Self::Unusable(problem.words)
    }
}

impl Cluster {
    /// As kubectl would: by the kubeconfig, or else from inside a pod.
    pub(super) async fn connect(access: &ClusterFlags) -> Result<Self, CommandError> {
        let ClusterFlags { namespace, all_namespaces, context, kubeconfig } = access;
        let config = kubeconfig::load(kubeconfig.as_deref(), context.as_deref()).await;
        let config = config.map_err(|cause| {
            CommandError::Unusable(format!(
                "no cluster to read: {cause}; check KUBECONFIG and --context"
            ))
        })?;
        let namespace = namespace
            .clone()
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| config.default_namespace.clone());
        let address = redacted(config.cluster_url.to_string().trim_end_matches('/'));
        let client = client::new(&config).map_err(|error| explain(&error, &address))?;
        Ok(Self { client, namespace: (!all_namespaces).then_some(namespace), address })
    }

    /// For a message, such as `in the namespace models`.
    pub(super) fn scope(&self) -> String {
        let one = |namespace| format!("in the namespace {namespace}");
        self.namespace.as_ref().map_or("in any namespace".into(), one)
    }

    pub(super) fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }

    /// The same cluster, in the namespace of `pod`.
    pub(super) fn around(&self, pod: &Pod) -> Self {
        Self { namespace: Some(pod.namespace.clone()), ..self.clone() }
    }

    pub(super) async fn ask<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        match tokio::time::timeout(TIMEOUT, request).await {
            Ok(answer) => answer.map_err(|error| self.explain(&error)),
            Err(_) => {
                let words =
                    format!("the cluster at {} gave no answer in {TIMEOUT:?}", self.address);
                Err(ApiError { words, is_transient: true })
            }
        }
    }

    pub(super) fn explain(&self, error: &kube::Error) -> ApiError {
        explain(error, &self.address)
    }

    pub(super) async fn select(&self, target: &PodTarget) -> Result<PodSelector, CommandError> {
        let (kind, name) = match target {
            PodTarget::Pod(name) => {
                let fields = Some(format!("metadata.name={name}"));
                return Ok(PodSelector { labels: None, fields });
            }
            PodTarget::Workload(kind, name) => (kind, name),
        };
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let workloads = Api::<AnyWorkload>::namespaced_with(self.client.clone(), namespace, kind);
        let Some(workload) = self.ask(workloads.get_opt(name)).await? else {
            return Err(CommandError::Unusable(format!(
                "there is no {} {name} {}",
                kind.kind,
                self.scope()
            )));
        };
        let selector = Selector::try_from(workload.spec.selector);
        let selector = selector.map_err(|error| CommandError::Unusable(error.to_string()))?;
        Ok(PodSelector { labels: Some(selector.to_string()), fields: None })
    }

    pub(super) async fn pods(&self, selection: &PodSelector) -> Result<Vec<Pod>, ApiError> {
        self.list(selection, |pod: api::Pod| Some(pod.into())).await
    }

    /// The events of every pod, or of the one with this uid.
    pub(super) async fn events(&self, uid: Option<&str>) -> Result<Vec<PodEvent>, ApiError> {
        let fields = match uid {
            Some(uid) => format!("involvedObject.uid={uid}"),
            None => "involvedObject.kind=Pod".into(),
        };
        self.list(&PodSelector { labels: None, fields: Some(fields) }, PodEvent::new).await
    }

    async fn list<K, T>(
        &self,
        selection: &PodSelector,
        keep: impl Fn(K) -> Option<T>,
    ) -> Result<Vec<T>, ApiError>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
        K: Clone + Debug + DeserializeOwned,
    {
        let mut params = ListParams {
            label_selector: selection.labels.clone(),
            field_selector: selection.fields.clone(),
            limit: Some(PAGE),
            ..ListParams::default()
        };
        let mut kept = Vec::new();
        loop {
            let page = self.ask(self.api::<K>().list(&params)).await?;
            kept.extend(page.items.into_iter().filter_map(&keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }
}

fn explain(error: &kube::Error, address: &str) -> ApiError {
    let words = match error {
        kube::Error::Api(status) => match status.code {
            401 => format!("the cluster at {address} does not accept your credentials"),
            403 => format!("no rights: {}", status.message),
            _ => format!("the cluster answered {}: {}", status.code, status.message),
        },
        // kube's own message has the plug-in's environment and output, and either can hold a token.
        kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => {
            format!("the log-in plug-in failed: {}", String::from_utf8_lossy(&out.stderr).trim())
        }
        kube::Error::Auth(error) => format!("cannot log in to {address}: {error}"),
        _ => format!("cannot reach the cluster at {address}: {}", root_cause(error)),
    };
    let is_transient = match error {
        kube::Error::Api(status) => matches!(status.code, 429 | 502..=504),
        _ => true,
    };
    ApiError { words: one_line(&redacted(&words)).into(), is_transient }
}
