//! Bedrock, Vertex and Foundry. The agent signs its own requests to these, so they serve only an agent on this machine.

use super::{Settings, Var};
use crate::tier::Tier;
use crate::{Error, Note, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Provider {
    /// The variable that chooses it.
    pub switch: Var,
    /// How the names of its variables start.
    prefixes: &'static [&'static str],
}

const AWS: &[&str] = &["AWS_", "ANTHROPIC_AWS_", "ANTHROPIC_BEDROCK_"];
const AZURE: &[&str] = &["AZURE_", "ANTHROPIC_FOUNDRY_", "IDENTITY_ENDPOINT", "IDENTITY_HEADER", "MSI_"];
const GOOGLE: &[&str] = &[
    "ANTHROPIC_GOOGLE_CLOUD_",
    "ANTHROPIC_VERTEX_",
    "CLOUD_ML_REGION",
    "CLOUDSDK_",
    "GCE_METADATA_",
    "GCLOUD_PROJECT",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CLOUD_",
    "METADATA_SERVER_DETECTION",
    "VERTEX_REGION_",
];

/// In the order in which the agent tries them.
const PROVIDERS: [Provider; 6] = [
    Provider { switch: Var::UseBedrock, prefixes: AWS },
    Provider { switch: Var::UseFoundry, prefixes: AZURE },
    Provider { switch: Var::UseAnthropicAws, prefixes: AWS },
    Provider { switch: Var::UseAnthropicGoogleCloud, prefixes: GOOGLE },
    Provider { switch: Var::UseMantle, prefixes: AWS },
    Provider { switch: Var::UseVertex, prefixes: GOOGLE },
];

/// A company's gateway in front of a provider takes these.
const FOR_A_GATEWAY: [Var; 3] = [Var::ApiKey, Var::AuthToken, Var::CustomHeaders];

impl Provider {
    pub fn chosen(settings: &Settings) -> Option<Self> {
        let is_on = |value: &str| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str());
        PROVIDERS.into_iter().find(|provider| settings.get(provider.switch).is_some_and(is_on))
    }

    pub fn reads(self, name: &str) -> bool {
        let of_any = crate::pattern!(
            r"^(CLAUDE_CODE_SKIP_\w+_AUTH|ANTHROPIC_(MODEL|SMALL_FAST_MODEL\w*|DEFAULT_\w+_MODEL\w*)|DISABLE_PROMPT_CACHING\w*)$"
        );
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            || of_any.is_match(name)
            || PROVIDERS.map(|provider| provider.switch).iter().chain(&FOR_A_GATEWAY).any(|var| var.name() == name)
    }

    /// What the agent needs. It starts in another folder, so a relative path is made absolute.
    pub fn environment(self, settings: &Settings) -> Vec<(String, String)> {
        let resolve = |(name, value): (&String, &String)| {
            let path = settings.path(value, &settings.cwd).ok().filter(|_| names_a_path(name));
            (name.clone(), path.map_or_else(|| value.clone(), |path| path.to_string_lossy().into()))
        };
        // Desktop sets it, and with it the agent reads no profile or login of the cloud's, and waits for Desktop's.
        let unmanaged = ("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST".to_owned(), String::new());
        settings.variables().iter().filter(|(name, _)| self.reads(name)).map(resolve).chain([unmanaged]).collect()
    }

    pub fn secrets(self, settings: &Settings) -> Vec<String> {
        let is_secret = crate::pattern!("SECRET|TOKEN|PASSWORD|API_KEY|ACCESS_KEY|IDENTITY_HEADER");
        let secret =
            self.environment(settings).into_iter().filter(|(name, _)| is_secret.is_match(name) && !names_a_path(name));
        secret.map(|(_, value)| value).filter(|value| value.len() >= crate::redaction::SHORTEST).collect()
    }

    pub fn check_tier(self, tier: Tier) -> Result<()> {
        if tier.runs_on_host() {
            return Ok(());
        }
        let name = self.switch.name();
        Err(Error::runtime(format!(
            "{name} is set, and at `{tier}` the agent is in a sandbox, which gets none of your cloud credentials"
        ))
        .hint(format!(
            "Use `fidelity: hostloop` or `protocol`. Or set {name}=0, and give {} or {}.",
            Var::OauthToken.name(),
            Var::ApiKey.name()
        )))
    }

    pub fn notice(self, tier: Tier) -> Option<Note> {
        let name = self.switch.name();
        tier.runs_on_host().then(|| {
            Note::Notice(format!(
                "[model] {name} is set, so the agent runs on this machine with your cloud credentials"
            ))
        })
    }
}

fn names_a_path(name: &str) -> bool {
    crate::pattern!("_(FILE|PATH|DIR|BUNDLE)$|^GOOGLE_APPLICATION_CREDENTIALS$|^CLOUDSDK_CONFIG$").is_match(name)
}
