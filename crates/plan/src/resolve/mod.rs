//! Turns a scenario into a plan: every path resolved and every refusal made before anything starts.

use crate::catalog::{Catalog, hooks};
use crate::cloud::Cloud;
use crate::connectors::Connectors;
use crate::fixture::Fixture;
use crate::fs::{MAX_CONFIG_BYTES, read_text};
use crate::gates::decide::Decider;
use crate::mounts::resolver::Resolver;
use crate::mounts::{self, Mount, contents, names};
use crate::scenario_file::ScenarioFile;
use crate::scratchpad::Scratchpad;
use crate::withheld::Withheld;
use crate::{conflicts, host, idle, script, slash};
use cowork_types::allowlist::Allowlist;
use cowork_types::assertions::KeyName;
use cowork_types::assertions::uses_key;
use cowork_types::baseline::behaviour::Behaviour;
use cowork_types::baseline::{Baseline, Spawn};
use cowork_types::cloud::CloudRun;
use cowork_types::connectors::RecordedServer;
use cowork_types::input::shapes::Text;
use cowork_types::scenario::Scenario;
use cowork_types::script::turns::ModelTurn;
use cowork_types::session::{Effort, Mode, Plugins, Session, is_test_variable};
use cowork_types::settings::provider::Provider;
use cowork_types::settings::{CREDENTIALS, Settings, Var};
use cowork_types::text::listing;
use cowork_types::tier::{Lane, ModelSource, OnUnanswered, Tier};
use cowork_types::{Error, Note, Result, json};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use std::path::{Path, PathBuf};

/// What the caller says beside the scenario.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub model: Option<String>,
    /// `prompt` stands for any decider of the caller's own, and alone outranks the scenario's policy.
    pub on_unanswered: Option<OnUnanswered>,
    /// Leave out every skill and plugin.
    pub ablates: bool,
    /// Let no host through but the model's.
    pub is_offline: bool,
    /// The model's turns come from a recording.
    pub is_rerun: bool,
    /// The release that a recording or a resumed session began under, in place of the scenario's.
    pub release: Option<(Baseline, Behaviour)>,
    /// What a recording shows of the cloud lane. One from before that was imitated shows nothing.
    pub earlier_cloud: Option<CloudRun>,
    /// The MCP servers that a recording holds.
    pub recorded_servers: Vec<RecordedServer>,
}

pub struct Plan {
    pub scenario: Scenario,
    pub session: Session,
    pub baseline: Baseline,
    pub behaviour: Behaviour,
    /// The tier that runs.
    pub tier: Tier,
    /// Set when the agent runs in the cloud's container.
    pub cloud: Option<Cloud>,
    pub connectors: Connectors,
    pub fixture: Option<Fixture>,
    pub scratchpad: Option<Scratchpad>,
    /// The transcript that the agent resumes.
    pub history: Option<PathBuf>,
    /// The `files` of `command_succeeds`, by how they are written.
    pub check_files: IndexMap<String, PathBuf>,
    pub model: Option<String>,
    pub script: Option<Vec<ModelTurn>>,
    pub on_unanswered: OnUnanswered,
    pub mounts: Vec<Mount>,
    /// The real paths of `folders_on_request`.
    pub requestable: Vec<PathBuf>,
    pub withheld: Withheld,
    /// What git ignores in the connected folders, by its path under `mnt`.
    pub git_ignored: Vec<String>,
    /// The read-only folders that a sandbox may be given in place of a copy, by their path under `mnt`.
    pub mountable: Vec<String>,
    pub catalog: Catalog,
    pub allowlist: Allowlist,
    /// The agent's `settings.json`.
    pub agent_settings: Value,
    /// The text of the MCP config.
    pub mcp_config: Option<String>,
    /// The user's own choice of config dir.
    pub config_dir: Option<PathBuf>,
    /// At `protocol`, the agent takes the user's config dir, and can use their login.
    pub keeps_own_config: bool,
    is_confined: bool,
    /// The cloud that serves a real model in place of Anthropic's API.
    pub provider: Option<Provider>,
    pub notes: Vec<Note>,
    pub spawn: Spawn,
    pub effort: String,
    is_rerun: bool,
}

impl Plan {
    pub fn resolve(file: &ScenarioFile, overrides: &Overrides, settings: &Settings) -> Result<Self> {
        let scenario = file.scenario.clone();
        if scenario.lane.items().len() > 1 {
            return Err(Error::usage(format!("{} names two lanes, and one run takes one", scenario.name))
                .hint("Give the request a `lane`, or start a job, which runs both."));
        }
        file.refuse_what_its_lane_lacks()?;
        let (baseline, behaviour) = match overrides.release.clone() {
            Some(release) => release,
            None => crate::baselines::load(&scenario.baseline, settings)?.with_behaviour(),
        };
        let (mut session, base) = file.session(settings)?;
        let whole = overrides.ablates.then(|| session.clone());
        if overrides.ablates {
            session.plugins = Plugins { config_dir: session.plugins.config_dir.take(), ..Plugins::default() };
            session.skills.local.clear();
        }
        let hidden = session.hidden.iter().map(|written| settings.path(written, &base)).collect::<Result<Vec<_>>>()?;
        // One that is not there hides nothing, and may be there next time.
        let hidden = hidden.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let mut resolver =
            Resolver { settings, base, withheld: Withheld::of(settings), hidden, notes: file.notes.clone() };

        let on_unanswered = policy(&scenario, overrides, &mut resolver.notes)?;
        let tier = baseline.effective_tier(scenario.fidelity.unwrap_or_default(), settings);
        let cloud = cloud(&scenario, &session, overrides, &mut resolver.notes)?;
        let tier = if cloud.is_some() { tier.on(Lane::Remote) } else { tier };
        conflicts::contradiction(&scenario)?;
        conflicts::unseen_egress(&scenario, tier)?;
        crate::answer_channel::refuse(&scenario, &session, tier)?;
        check_passthrough(&session, tier, &mut resolver.notes)?;
        let fixture = file.fixture_dir(settings)?.map(|folder| Fixture::load(&folder, settings)).transpose()?;
        fixture.iter().try_for_each(|fixture| fixture.refuse_idle(&scenario.assert))?;
        let spawn = baseline.spawn.clone().or((tier == Tier::Protocol).then(Spawn::default)).ok_or_else(|| {
            Error::usage(format!("the baseline {} does not say how the agent is started", scenario.baseline))
                .hint("Use `baseline: latest`.")
        })?;

        let from_env = || settings.get(Var::Model).map(str::to_owned);
        let model = overrides.model.clone().or(session.model.clone()).or_else(from_env);
        match &scenario.model_script {
            Some(turns) => resolver.notes.extend(script::misspelt_placeholders(turns)),
            None if model.is_none() && !overrides.is_rerun => resolver.notes.push(Note::Warning(
                "no model is named, so the agent picks one; set `model:` in the session, or pass --model".into(),
            )),
            None => {}
        }

        let is_live = scenario.model_script.is_none() && !overrides.is_rerun;
        let provider = Provider::chosen(settings).filter(|_| is_live);
        resolver.notes.extend(provider.and_then(|provider| provider.notice(tier)));
        let mut mounts = mounts::resolve(&session, &baseline, tier, &mut resolver)?;
        let is_confined = host::confines_agent(&scenario, tier, provider, settings.uses_pods());
        for mount in &mut mounts {
            contents::settle_links(mount, is_confined, &mut resolver);
        }
        contents::hide(&mut mounts, &resolver);
        let origin = file.origin.as_deref().unwrap_or(file.dir());
        let check_files = crate::check_files::resolve(&scenario.assert, origin, &mut mounts, settings)?;
        host::require_consent(&scenario, tier, (provider, is_confined), &mounts, &mut resolver.notes)?;
        let requestable =
            session.folders_on_request.iter().map(|path| resolver.source("folders_on_request", path, true));
        let requestable = Vec::from_iter(requestable.collect::<Result<Vec<_>>>()?.into_iter().flatten());
        let mut catalog = Catalog::of(&mounts, &mut resolver.notes);
        catalog.roots.extend(requestable.iter().filter_map(|folder| names::basename(folder).ok()));
        let keeps_own_config = tier == Tier::Protocol && host::wants_own_config(settings)? && is_live;
        let knows_every_skill = !overrides.ablates && !keeps_own_config && session.plugins.config_dir.is_none();
        let looks_up_commands = behaviour.resolves_slash_commands && tier != Tier::Protocol;
        let command = if looks_up_commands { slash::refuse(&scenario, &catalog) } else { Ok(()) };
        match command.and_then(|()| idle::refuse(&scenario, tier, &baseline, knows_every_skill.then_some(&catalog))) {
            // A tape's calls were chosen among the tools of its own day, and such checks only restate them.
            Err(error) if overrides.is_rerun => resolver.notes.push(Note::Warning(error.message)),
            verdict => verdict?,
        }
        resolver.notes.extend(mounts.iter().filter(|mount| mount.kind.is_plugin()).flat_map(hooks::findings));
        let (mut mcp_config, recording) = (mcp_config(&session, &mut resolver)?, &overrides.recorded_servers[..]);
        let mut connectors =
            Connectors::resolve(&session.mcp, (&catalog, &mut mcp_config), (is_live, recording), &mut resolver)?;
        if let Some(whole) = whole.filter(|_| !connectors.mocks.is_empty()) {
            let ablated = mounts::resolve(&whole, &baseline, tier, &mut resolver)?;
            connectors.drop_mocks_of(&Catalog::of(&ablated, &mut Vec::new()));
        }
        let scratchpad = session.scratchpad.as_ref().map(|it| Scratchpad::resolve(it, tier, &mut resolver));
        let history = session.history.as_ref().map(|file| resolver.source("history", file, false));
        Ok(Self {
            script: scenario.model_script.as_ref().map(|turns| {
                script::Compiler::new(&file.document, tier, scenario.lane(), cloud.is_some()).compile(turns)
            }),
            keeps_own_config,
            is_confined,
            provider,
            effort: effort(&session, model.as_deref(), &spawn)?,
            allowlist: match overrides.is_offline {
                true => Allowlist::new([cowork_types::tools::MODEL_HOST]),
                false => allowlist(&session, &baseline),
            },
            agent_settings: host::deny_dotenv(agent_settings(&session, &resolver)?, &mounts, &resolver.withheld)?,
            mcp_config,
            connectors,
            fixture,
            scratchpad: scratchpad.transpose()?,
            history: history.transpose()?.flatten(),
            check_files,
            config_dir: config_dir(&session, &resolver)?,
            git_ignored: contents::git_ignored(&mounts, &mut resolver)?,
            mountable: mounts
                .iter()
                .filter(|mount| contents::needs_no_copy(mount))
                .map(|mount| mount.at.clone())
                .collect(),
            withheld: resolver.withheld,
            notes: resolver.notes,
            is_rerun: overrides.is_rerun,
            scenario,
            session,
            baseline,
            behaviour,
            requestable,
            tier,
            cloud,
            model,
            on_unanswered,
            mounts,
            catalog,
            spawn,
        })
    }

    pub fn model_source(&self) -> ModelSource {
        match self.script {
            Some(_) => ModelSource::Script,
            None if self.is_rerun => ModelSource::Recording,
            None => ModelSource::Live,
        }
    }

    pub fn check_credential(&self, settings: &Settings) -> Result<()> {
        if let Some(provider) = self.provider {
            return provider.check_tier(self.tier);
        }
        let needs_one = self.model_source() == ModelSource::Live && !self.keeps_own_config;
        needs_one.then(|| settings.require_credential()).transpose().map(drop)
    }

    pub fn checks_model_input(&self) -> bool {
        [KeyName::model_saw, KeyName::model_did_not_see].iter().any(|key| uses_key(&self.scenario.assert, *key))
    }

    pub fn is_host_loop(&self) -> bool {
        self.tier == Tier::Hostloop
    }

    /// Whether the agent itself is in a sandbox.
    pub fn confines_agent(&self) -> bool {
        self.is_confined
    }

    /// The lane whose programs the agent's sandbox has.
    pub fn toolchain_lane(&self) -> Lane {
        if self.cloud.is_some() { Lane::Remote } else { Lane::Local }
    }

    pub fn decider(&self) -> Decider<'_> {
        Decider {
            rules: &self.scenario.answers,
            mocked: self.connectors.mocked_prefixes(),
            parity: self.session.permission_parity,
            policy: self.on_unanswered,
            accepts_auto_allow: uses_key(&self.scenario.assert, KeyName::allow_permissive_auto_allow),
        }
    }

    /// Folders and projects: with `outputs`, what the user can see.
    pub fn connected(&self) -> impl Iterator<Item = &Mount> {
        self.mounts.iter().filter(|mount| mount.kind.is_connected())
    }

    pub fn visible_roots(&self) -> Vec<String> {
        std::iter::once("outputs".to_owned()).chain(self.connected().map(|mount| mount.at.clone())).collect()
    }

    /// Those in which deletes are watched. Cowork refuses them, in `outputs` only on an older baseline.
    pub fn guarded_roots(&self) -> Vec<String> {
        [vec!["outputs".into()], self.roots_with_mode(Mode::Rw)].concat()
    }

    pub fn roots_with_mode(&self, mode: Mode) -> Vec<String> {
        self.connected().filter(|mount| mount.mode == mode).map(|mount| mount.at.clone()).collect()
    }
}

fn cloud(
    scenario: &Scenario,
    session: &Session,
    overrides: &Overrides,
    notes: &mut Vec<Note>,
) -> Result<Option<Cloud>> {
    let cloud = Cloud::new(session, overrides.earlier_cloud.as_ref().map(|run| &*run.uploads))?;
    let why_not = match scenario.fidelity {
        _ if scenario.lane() == Lane::Local => return Ok(None),
        Some(Tier::Protocol) => "the `protocol` tier has no sandbox",
        _ if overrides.is_rerun && overrides.earlier_cloud.is_none() => "it was recorded with a local session's paths",
        _ => return Ok(Some(cloud)),
    };
    notes.push(Note::Warning(format!(
        "{}: {why_not}, so `lane: remote` only withholds present_files, and the cloud's container is not imitated",
        scenario.name
    )));
    Ok(None)
}

fn check_passthrough(session: &Session, tier: Tier, notes: &mut Vec<Note>) -> Result<()> {
    let names = &session.agent_env.passthrough;
    let is_reserved = |name: &&Text| {
        CREDENTIALS.iter().any(|var| var.name() == &***name)
            || cowork_types::pattern!(r"(?i)^(ANTHROPIC_\w+|CLAUDE_CONFIG_DIR|HOME|\w+_PROXY)$").is_match(name)
    };
    if let Some(name) = names.iter().find(is_reserved) {
        return Err(Error::usage(format!(
            "agent_env.passthrough: {name} is a credential, or one that cowork sets itself"
        )));
    }
    if let Some(name) = session.agent_env.set.keys().find(|name| !is_test_variable(name)) {
        return Err(Error::usage(format!(
            "agent_env.set: {name} is not named EVAL_ and then capitals, digits and `_`"
        )));
    }
    let idle = format!("agent_env.passthrough does nothing at {tier}, whose agent gets no variable of yours");
    notes.extend(
        (names.iter().any(|name| !is_test_variable(name)) && !tier.runs_on_host()).then_some(Note::Warning(idle)),
    );
    Ok(())
}

fn policy(scenario: &Scenario, overrides: &Overrides, notes: &mut Vec<Note>) -> Result<OnUnanswered> {
    match (scenario.on_unanswered, overrides.on_unanswered) {
        (Some(OnUnanswered::Prompt), _) => Err(Error::usage(
            "`on_unanswered: prompt` needs a person at this terminal, and a scenario must run unattended",
        )
        .hint("Write `answers:` rules, or use `on_unanswered: wait`.")),
        (_, Some(OnUnanswered::Prompt)) => Ok(OnUnanswered::Prompt),
        (Some(own), Some(flag)) if own != flag => {
            notes.push(Note::Warning(format!("{} sets `on_unanswered`, which outranks the flag", scenario.name)));
            Ok(own)
        }
        (own, flag) => Ok(own.or(flag).unwrap_or_default()),
    }
}

fn effort(session: &Session, model: Option<&str>, spawn: &Spawn) -> Result<String> {
    let Some(effort) = session.effort else { return Ok(spawn.effort_default.clone().unwrap_or("medium".into())) };
    let name = json::name_of(if effort == Effort::Extra { Effort::Xhigh } else { effort });
    match model.and_then(|model| Some((model, spawn.effort_levels(model)?))) {
        Some((model, levels)) if !levels.contains(&name) => {
            Err(Error::usage(format!("{model} does not offer `effort: {name}`"))
                .hint(format!("Remove `effort`, or pick one that it offers: {}.", listing(levels))))
        }
        _ => Ok(name),
    }
}

pub fn allowlist(session: &Session, baseline: &Baseline) -> Allowlist {
    let extra = || session.egress.extra_allow.iter().map(|host| &**host);
    let usual = baseline.network.allow_domains.iter().map(String::as_str);
    let list = if session.egress.unrestricted { Allowlist::new(["*"]) } else { Allowlist::new(usual.chain(extra())) };
    list.naming(extra())
}

fn agent_settings(session: &Session, resolver: &Resolver) -> Result<Value> {
    let absolute = |written: &str| resolver.path(written).map(|path| path.to_string_lossy().into_owned());
    let mut marketplaces = Map::new();
    for entry in &session.plugins.marketplaces {
        let url = if cowork_types::session::is_remote(entry) { entry.to_string() } else { absolute(entry)? };
        let name = Path::new(url.trim_end_matches('/')).file_name().unwrap_or_default().to_string_lossy();
        marketplaces.insert(name.trim_end_matches(".git").to_owned(), json!({"source": {"source": "git", "url": url}}));
    }
    let enabled: Map<_, _> = session.plugins.enabled.iter().map(|entry| (entry.to_string(), true.into())).collect();
    let trusted = session.trusted_folders.iter().map(|folder| absolute(folder)).collect::<Result<Vec<_>>>()?;
    let mut settings = json!({"localAgentModeTrustedFolders": trusted, "autoMountFolders": session.auto_mount_folders});
    for (key, is_empty, value) in [
        ("enabledPlugins", enabled.is_empty(), enabled.into()),
        ("enabledMcpjsonServers", session.mcp.enabled.is_empty(), json!(session.mcp.enabled)),
        ("extraKnownMarketplaces", marketplaces.is_empty(), marketplaces.into()),
    ] {
        if !is_empty {
            settings[key] = value;
        }
    }
    Ok(settings)
}

fn mcp_config(session: &Session, resolver: &mut Resolver) -> Result<Option<String>> {
    let Some(written) = &session.mcp.config else { return Ok(None) };
    let Some(file) = resolver.source("mcp.config", written, false)? else { return Ok(None) };
    let text = read_text(&file, "MCP config", MAX_CONFIG_BYTES)?;
    let refuse = |why: &str| Error::usage(format!("the MCP config {} is not valid: {why}", file.display()));
    match json::parse::<Value>(&text) {
        Ok(config) if config["mcpServers"].is_object() => Ok(Some(text)),
        Ok(_) => Err(refuse("it has no `mcpServers` object").hint(r#"Wrap the servers as {"mcpServers": {…}}."#)),
        Err(error) => Err(refuse(&json::explain(&error))),
    }
}

fn config_dir(session: &Session, resolver: &Resolver) -> Result<Option<PathBuf>> {
    let dir = session.plugins.config_dir.as_ref().map(|written| resolver.path(written)).transpose()?;
    match dir {
        Some(dir) if dir.exists() && !resolver.settings.is(Var::AllowConfigDirWrite, "1") => {
            let consent = Var::AllowConfigDirWrite.name();
            Err(Error::usage(format!(
                "plugins.config_dir: {} exists, and a run would overwrite its settings",
                dir.display()
            ))
            .hint(format!("Name a new folder, or set {consent}=1.")))
        }
        dir => Ok(dir),
    }
}

#[cfg(test)]
mod tests;
