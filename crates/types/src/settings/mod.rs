//! The caller's directory and environment variables. Every variable that `cowork` itself reads is declared here.

pub mod provider;
mod shown;

use crate::paths::normalize;
use crate::{Error, Result};
use provider::Provider;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

macro_rules! variables {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Var { $($variant,)* }

        impl Var {
            pub const ALL: &[Var] = &[$(Var::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Var::$variant => $name,)* }
            }
        }
    };
}

variables! {
    OauthToken = "CLAUDE_CODE_OAUTH_TOKEN",
    ApiKey = "ANTHROPIC_API_KEY",
    AuthToken = "ANTHROPIC_AUTH_TOKEN",
    BaseUrl = "ANTHROPIC_BASE_URL",
    CustomHeaders = "ANTHROPIC_CUSTOM_HEADERS",
    UseBedrock = "CLAUDE_CODE_USE_BEDROCK",
    UseVertex = "CLAUDE_CODE_USE_VERTEX",
    UseFoundry = "CLAUDE_CODE_USE_FOUNDRY",
    UseMantle = "CLAUDE_CODE_USE_MANTLE",
    UseAnthropicAws = "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    UseAnthropicGoogleCloud = "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    ForceHostLoop = "CLAUDE_FORCE_HOST_LOOP",

    Sandbox = "COWORK_SANDBOX",
    Toolchain = "COWORK_TOOLCHAIN",
    SessionFiles = "COWORK_SESSION_FILES",
    Lockdown = "COWORK_LOCKDOWN",
    ContainerRuntime = "COWORK_CONTAINER_RUNTIME",
    Limactl = "COWORK_LIMACTL",
    LimaInstance = "COWORK_LIMA_INSTANCE",
    KubeContext = "COWORK_KUBERNETES_CONTEXT",
    KubeNamespace = "COWORK_KUBERNETES_NAMESPACE",
    KubeAllowUnenforced = "COWORK_KUBERNETES_ALLOW_UNENFORCED",
    KubeMillicores = "COWORK_KUBERNETES_MILLICORES",
    KubePlacement = "COWORK_KUBERNETES_PLACEMENT",
    KubeStartTimeout = "COWORK_KUBERNETES_START_TIMEOUT_MS",
    AgentImage = "COWORK_AGENT_IMAGE",
    AgentBinary = "COWORK_AGENT_BINARY",
    HostAgentBinary = "COWORK_HOST_AGENT_BINARY",
    ManagedConfig = "COWORK_MANAGED_CONFIG",
    AgentReleaseUrl = "COWORK_AGENT_RELEASE_URL",
    VerifyAgentSha = "COWORK_HARNESS_VERIFY_AGENT_SHA",
    SkipCapabilityProbe = "COWORK_SKIP_CAPABILITY_PROBE",
    RunsDir = "COWORK_HARNESS_RUNS_DIR",
    Model = "COWORK_HARNESS_MODEL",
    OutputFormat = "COWORK_HARNESS_OUTPUT_FORMAT",
    Gitset = "COWORK_HARNESS_GITSET",
    SoftMissing = "COWORK_HARNESS_SOFT_MISSING",
    AllowConfigDirWrite = "COWORK_HARNESS_ALLOW_CONFIG_DIR_WRITE",
    PreRunHashCap = "COWORK_HARNESS_PRERUN_HASH_CAP",
    SafeStagingPrefix = "COWORK_HARNESS_SAFE_STAGING_PREFIX",
    StatusInterval = "COWORK_HARNESS_STATUS_INTERVAL_MS",
    ResourceInterval = "COWORK_HARNESS_RESOURCE_INTERVAL_MS",
    AgentScope = "COWORK_HARNESS_AGENT_SCOPE",
    DebugSkillHash = "COWORK_HARNESS_DEBUG_SKILLHASH",
    MaxArtifactBytes = "COWORK_HARNESS_MAX_ARTIFACT_BYTES",
    RedactPatterns = "COWORK_HARNESS_REDACT_PATTERNS",
    RedactKeys = "COWORK_HARNESS_REDACT_KEYS",
    Fidelity = "COWORK_HARNESS_FIDELITY",
    AllowForeignResume = "COWORK_HARNESS_ALLOW_FOREIGN_RESUME",
    RunTimeout = "COWORK_RUN_TIMEOUT_MS",
    ModelSilence = "COWORK_MODEL_SILENCE_MS",
    MaxMemory = "COWORK_MAX_MEMORY_BYTES",
    MaxWritten = "COWORK_MAX_WRITTEN_BYTES",
    DaemonTimeout = "COWORK_DAEMON_TIMEOUT_MS",
    GateTimeout = "COWORK_GATE_TIMEOUT_MS",
    DialogTimeout = "COWORK_HARNESS_DIALOG_TIMEOUT_MS",
    DeciderCmdTimeout = "COWORK_HARNESS_DECIDER_CMD_TIMEOUT_MS",
    DeciderDirTimeout = "COWORK_HARNESS_DECIDER_DIR_TIMEOUT_MS",
    DeciderModel = "COWORK_HARNESS_DECIDER_MODEL",
    JudgeModel = "COWORK_HARNESS_JUDGE_MODEL",
    EvaluatorModel = "COWORK_HARNESS_EVALUATOR_MODEL",
    AuthoredTotalBytes = "COWORK_HARNESS_AUTHORED_TOTAL_BYTES",
    Heartbeat = "COWORK_HARNESS_HEARTBEAT_MS",
    NoHeartbeat = "COWORK_HARNESS_NO_HEARTBEAT",
    Debug = "COWORK_HARNESS_DEBUG",
    Browser = "COWORK_BROWSER",
    ClaudeBin = "COWORK_HARNESS_CLAUDE_BIN",
    LlmTimeout = "COWORK_HARNESS_LLM_TIMEOUT_MS",
    LlmRetries = "COWORK_HARNESS_LLM_RETRIES",
    LlmMaxBytes = "COWORK_HARNESS_LLM_MAX_BYTES",
    StatusStale = "COWORK_HARNESS_STATUS_STALE_MS",
    StatusFirstSeenTimeout = "COWORK_HARNESS_STATUS_FIRST_SEEN_TIMEOUT_MS",
    StatusCorruptTimeout = "COWORK_HARNESS_STATUS_CORRUPT_TIMEOUT_MS",
    ScrubKeys = "COWORK_HARNESS_SCRUB_KEYS",
    ScrubValues = "COWORK_HARNESS_SCRUB_VALUES",
    DotenvFiles = "COWORK_DOTENV_FILES",
    DotenvSecrets = "COWORK_DOTENV_SECRETS",

    OtelDisabled = "OTEL_SDK_DISABLED",
    OtelService = "OTEL_SERVICE_NAME",
    OtelResource = "OTEL_RESOURCE_ATTRIBUTES",
    OtelEndpoint = "OTEL_EXPORTER_OTLP_ENDPOINT",
    OtelProtocol = "OTEL_EXPORTER_OTLP_PROTOCOL",
    OtelHeaders = "OTEL_EXPORTER_OTLP_HEADERS",
    OtelTimeout = "OTEL_EXPORTER_OTLP_TIMEOUT",
    OtelTracesExporter = "OTEL_TRACES_EXPORTER",
    OtelTracesEndpoint = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    OtelTracesProtocol = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
    OtelTracesHeaders = "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
    OtelMetricsExporter = "OTEL_METRICS_EXPORTER",
    OtelMetricsEndpoint = "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
    OtelMetricsProtocol = "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL",
    OtelMetricsHeaders = "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    TraceParent = "TRACEPARENT",

    Home = "HOME",
    Path = "PATH",
    TempDir = "TMPDIR",
    TimeZone = "TZ",
    CacheHome = "XDG_CACHE_HOME",
    ConfigHome = "XDG_CONFIG_HOME",
    StateHome = "XDG_STATE_HOME",
    RuntimeDir = "XDG_RUNTIME_DIR",
    LimaHome = "LIMA_HOME",
    ClaudeConfigDir = "CLAUDE_CONFIG_DIR",
    User = "USER",
    LoginName = "LOGNAME",
    Shell = "SHELL",
    Language = "LANG",
    AgentTempDir = "CLAUDE_CODE_TMPDIR",
    Term = "TERM",
    Ci = "CI",
    GithubActions = "GITHUB_ACTIONS",
    GithubWorkspace = "GITHUB_WORKSPACE",
    GithubStepSummary = "GITHUB_STEP_SUMMARY",
    NoColor = "NO_COLOR",
    DockerHost = "DOCKER_HOST",
    DockerContext = "DOCKER_CONTEXT",
    DockerConfig = "DOCKER_CONFIG",
    Kubeconfig = "KUBECONFIG",
    GitCeiling = "GIT_CEILING_DIRECTORIES",
    HttpProxy = "HTTP_PROXY",
    HttpsProxy = "HTTPS_PROXY",
    AllProxy = "ALL_PROXY",
    NoProxy = "NO_PROXY",
    CertFile = "SSL_CERT_FILE",
    CertDir = "SSL_CERT_DIR",
    NodeCerts = "NODE_EXTRA_CA_CERTS",
    RequestsCerts = "REQUESTS_CA_BUNDLE",
    CondaAlias = "CONDA_CHANNEL_ALIAS",
    CondaSettings = "CONDARC",
    PipIndex = "PIP_INDEX_URL",
    PipExtraIndex = "PIP_EXTRA_INDEX_URL",
    PipFindLinks = "PIP_FIND_LINKS",
    PipNoIndex = "PIP_NO_INDEX",
    PipTrustedHost = "PIP_TRUSTED_HOST",
    PipProxy = "PIP_PROXY",
    PipCert = "PIP_CERT",
    PipClientCert = "PIP_CLIENT_CERT",
    PipSettings = "PIP_CONFIG_FILE",
    PipTimeout = "PIP_DEFAULT_TIMEOUT",
    PipRetries = "PIP_RETRIES",
}

/// The kinds of credential, in the order in which they are tried.
pub const CREDENTIALS: [Var; 3] = [Var::OauthToken, Var::ApiKey, Var::AuthToken];
const PROXIES: [Var; 4] = [Var::HttpProxy, Var::HttpsProxy, Var::AllProxy, Var::NoProxy];

/// Has no `Debug`, because it holds the caller's token.
#[derive(Clone, Default)]
pub struct Settings {
    pub cwd: PathBuf,
    variables: BTreeMap<String, String>,
    /// The caller's other variables, which only a session's `agent_env.passthrough` can name.
    set_aside: BTreeMap<String, String>,
}

impl Settings {
    pub fn new(cwd: PathBuf, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { cwd, variables: variables.into_iter().collect(), set_aside: BTreeMap::new() }
    }

    pub fn keep_only(&mut self, is_used: impl Fn(&str) -> bool) {
        self.set_aside.extend(self.variables.extract_if(.., |name, _| !is_used(name)));
    }

    /// With those that were set aside.
    pub fn all_variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.set_aside.iter().chain(&self.variables)
    }

    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    pub fn set(&mut self, var: Var, value: impl Into<String>) {
        self.variables.insert(var.name().to_owned(), value.into());
    }

    pub fn remove(&mut self, var: Var) -> Option<String> {
        self.variables.remove(var.name())
    }

    /// A blank value counts as unset. Proxy variables may be in either case, and the lower one wins, as in curl.
    pub fn get(&self, var: Var) -> Option<&str> {
        let lookup = |name: &str| self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let lower = PROXIES.contains(&var).then(|| lookup(&var.name().to_lowercase()));
        lower.flatten().or_else(|| lookup(var.name()))
    }

    pub fn is(&self, var: Var, value: &str) -> bool {
        self.get(var) == Some(value)
    }

    pub fn list(&self, var: Var) -> Vec<String> {
        let items = self.get(var).unwrap_or_default().split(',').map(str::trim);
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// A JSON list, for items that may hold a comma.
    pub fn json_list(&self, var: Var) -> Vec<String> {
        self.get(var).and_then(|text| crate::json::parse(text).ok()).unwrap_or_default()
    }

    pub fn extend_json_list(&mut self, var: Var, items: impl IntoIterator<Item = String>) {
        let all: BTreeSet<_> = self.json_list(var).into_iter().chain(items).collect();
        if !all.is_empty() {
            self.set(var, serde_json::Value::from_iter(all).to_string());
        }
    }

    pub fn positive(&self, var: Var, default: u64) -> Result<u64> {
        let Some(text) = self.get(var) else { return Ok(default) };
        let number = text.parse().ok().filter(|number| *number > 0);
        number.ok_or_else(|| Error::usage(format!("{} must be a positive whole number, not {text:?}", var.name())))
    }

    pub fn duration(&self, var: Var, default_ms: u64) -> Result<std::time::Duration> {
        // Timers cannot reach much further, and nobody waits that long.
        const YEAR_MS: u64 = 365 * 86_400_000;
        self.positive(var, default_ms).map(|ms| std::time::Duration::from_millis(ms.min(YEAR_MS)))
    }

    pub fn is_locked_down(&self) -> bool {
        !self.is(Var::Lockdown, "off")
    }

    /// Whether each sandbox is a pod of a Kubernetes cluster.
    pub fn uses_pods(&self) -> bool {
        self.is(Var::Sandbox, "kubernetes")
    }

    pub fn max_memory_bytes(&self) -> Result<u64> {
        self.positive(Var::MaxMemory, 4 << 30)
    }

    pub fn max_written_bytes(&self) -> Result<u64> {
        self.positive(Var::MaxWritten, 4 << 30)
    }

    pub fn status_interval(&self) -> Result<std::time::Duration> {
        self.duration(Var::StatusInterval, 5000)
    }

    pub fn credential(&self) -> Option<(Var, &str)> {
        CREDENTIALS.into_iter().find_map(|var| Some((var, self.get(var)?)))
    }

    /// The variable by which a real model is reached: a provider's switch, or else a credential.
    pub fn model_access(&self) -> Option<Var> {
        Provider::chosen(self).map(|provider| provider.switch).or(self.credential().map(|(kind, _)| kind))
    }

    pub fn require_model_access(&self) -> Result<Var> {
        self.model_access().map_or_else(|| self.require_credential().map(|(kind, _)| kind), Ok)
    }

    pub fn require_credential(&self) -> Result<(Var, &str)> {
        self.credential().ok_or_else(|| {
            let names = CREDENTIALS.map(Var::name).join(", ");
            Error::runtime("this needs a real model, and there is no credential").hint(format!(
                "Set one of {names} in the environment or in .env (`claude setup-token` makes the first). \
                 Or write the model's turns in a scenario's `model_script:`, which needs no token."
            ))
        })
    }

    /// The environment for `git` and `limactl`. It holds no credential of the model's.
    pub fn for_tools(&self) -> impl Iterator<Item = (&String, &String)> {
        use Var::CertDir;
        use Var::CertFile;
        use Var::ConfigHome;
        use Var::GitCeiling;
        use Var::Home;
        use Var::LimaHome;
        use Var::NodeCerts;
        use Var::Path;
        let wanted = [Home, Path, ConfigHome, GitCeiling, CertFile, CertDir, NodeCerts, LimaHome];
        self.variables.iter().filter(move |(name, _)| is_for_npm(name) || wanted.iter().any(|var| var.name() == *name))
    }

    pub fn home(&self) -> Result<PathBuf> {
        let home = self.get(Var::Home).map(|home| self.cwd.join(home));
        home.ok_or_else(|| Error::runtime("HOME is not set").hint("Set HOME to a folder that cowork may write in."))
    }

    /// Makes a user's path absolute: `~` is the home folder, and a relative path starts at `base`.
    pub fn path(&self, written: &str, base: &Path) -> Result<PathBuf> {
        let joined = match written.strip_prefix('~') {
            _ if written.is_empty() => return Err(Error::usage("a path is empty")),
            Some(rest) if rest.is_empty() || rest.starts_with('/') => self.home()?.join(rest.trim_start_matches('/')),
            Some(_) => {
                return Err(Error::usage(format!("{written} names another user's home"))
                    .hint("Write the absolute path, or ~/ for your own home."));
            }
            None => self.cwd.join(base).join(written),
        };
        Ok(normalize(&joined))
    }

    pub fn absolute(&self, path: &Path) -> PathBuf {
        normalize(&self.cwd.join(path))
    }

    /// Where `PATH` would have a program. A relative entry would let the project supply it, so those are passed over.
    pub fn on_path(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let folders = std::env::split_paths(self.get(Var::Path).unwrap_or_default());
        folders.filter(|dir| dir.is_absolute()).map(move |dir| dir.join(name))
    }

    pub fn runs_root(&self) -> Result<PathBuf> {
        self.path(self.get(Var::RunsDir).unwrap_or("~/.cowork-harness/runs"), &self.cwd)
    }

    pub fn cache_dir(&self) -> Result<PathBuf> {
        self.xdg_dir(Var::CacheHome, ".cache")
    }

    pub fn state_dir(&self) -> Result<PathBuf> {
        self.xdg_dir(Var::StateHome, ".local/state")
    }

    pub fn config_dir(&self) -> Result<PathBuf> {
        self.xdg_dir(Var::ConfigHome, ".config")
    }

    /// Where `sync` writes.
    pub fn baselines_dir(&self) -> Result<PathBuf> {
        self.config_dir().map(|dir| dir.join("baselines"))
    }

    pub fn daemon_config(&self) -> Result<PathBuf> {
        self.config_dir().map(|dir| dir.join("daemon.yaml"))
    }

    fn xdg_dir(&self, var: Var, under_home: &str) -> Result<PathBuf> {
        let base = match self.get(var).map(Path::new).filter(|path| path.is_absolute()) {
            Some(path) => path.to_owned(),
            None => self.home()?.join(under_home),
        };
        Ok(base.join("cowork"))
    }
}

/// npm's own settings, the proxy variables in either case, and what version managers need to find Node.
pub fn is_for_npm(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    ["NPM_", "VOLTA_", "ASDF_", "MISE_"].iter().any(|prefix| upper.starts_with(prefix))
        || PROXIES.iter().any(|var| var.name() == upper)
}
