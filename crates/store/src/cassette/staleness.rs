//! Whether what a cassette was recorded against has changed since.

use super::{Cassette, VERSION, drift};
use cowork_plan::fingerprint::files::agent_name;
use cowork_plan::fingerprint::sources::Sources;
use cowork_plan::fingerprint::{self, changed, labels, session};
use cowork_plan::fixture::Fixture;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::baseline::Baseline;
use cowork_types::evidence::Evidence;
use cowork_types::fingerprint::Fingerprint;
use cowork_types::json::name_of;
use cowork_types::result::Image;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::result::replay::{Staleness, StalenessClass};
use cowork_types::result::verdict::FailureKind;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::listing;
use cowork_types::tier::Tier;
use cowork_types::{Note, Result};
use serde::Deserialize;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// What fails a replay, beyond its assertions.
#[derive(Debug, Clone, Copy)]
pub struct Strictness {
    pub is_strict: bool,
    pub allows_stale: bool,
    pub allows_newer: bool,
}

impl Strictness {
    fn fails_on(self, class: StalenessClass) -> bool {
        if class.is_the_projects() { !self.allows_stale } else { self.is_strict }
    }

    /// The failures that replay adds for these findings, and for a format that is too new.
    pub fn failures(self, cassette: &Cassette, stale: &[Staleness], notes: &mut Vec<Note>) -> Vec<AssertionResult> {
        let mut added = Vec::new();
        for finding in stale {
            let (file, class, why) = (cassette.file.display(), finding.class, &finding.message);
            notes.push(Note::Warning(format!("{file} is stale ({}): {why}", name_of(class))));
            let way_on = match class {
                StalenessClass::Skill | StalenessClass::SharedRoot | StalenessClass::Format => {
                    "If only scripts or data changed, `cowork rerun --accept` tests them and renews the cassette. \
                     Otherwise record it again, or pass --allow-stale"
                }
                StalenessClass::UnverifiableSkill | StalenessClass::UnverifiableFixture => {
                    "--allow-stale replays it all the same"
                }
                StalenessClass::Scenario | StalenessClass::Fixture => "Record it again, or pass --allow-stale",
                _ => "Record it again, or drop --strict",
            };
            let message = format!("the recording is stale: {why}. {way_on}");
            added.extend(self.fails_on(class).then(|| AssertionResult::added(FailureKind::Staleness, None, message)));
        }
        match cassette.too_new_message() {
            Some(why) if self.allows_newer => notes.push(Note::Warning(why)),
            Some(why) => added.push(AssertionResult::added(
                FailureKind::CassetteFormat,
                None,
                format!("{why}; --best-effort-future-cassette tries anyway"),
            )),
            None => {}
        }
        added
    }
}

/// A session and its skills' digests, as they are now.
pub struct CurrentSources {
    pub sources: Sources,
    skills: Rc<Fingerprint>,
}

/// Compares cassettes with the files on disk. Those that have the same skills share one walk over them.
pub struct Checker<'a> {
    pub settings: &'a Settings,
    /// Stands in for every cassette's own session.
    session: Option<&'a Path>,
    latest: Result<Baseline>,
    seen: HashMap<String, Result<Rc<CurrentSources>>>,
    /// By the folders, the scope and the patterns to ignore.
    digests: HashMap<String, Result<Rc<Fingerprint>>>,
    /// What `cowork` stands for, by the baseline's name and the recorded release.
    tiers: HashMap<(String, Option<String>), Result<Tier>>,
    pub notes: Vec<Note>,
}

fn stale(class: StalenessClass, message: impl Into<String>) -> Staleness {
    Staleness { class, message: message.into() }
}

impl<'a> Checker<'a> {
    pub fn new(settings: &'a Settings, session: Option<&'a Path>) -> Self {
        Self {
            settings,
            session,
            latest: cowork_plan::baselines::load("latest", settings),
            seen: HashMap::new(),
            digests: HashMap::new(),
            tiers: HashMap::new(),
            notes: Vec::new(),
        }
    }

    pub fn latest(&self) -> Option<&Baseline> {
        self.latest.as_ref().ok()
    }

    pub fn has_other_session(&self) -> bool {
        self.session.is_some()
    }

    pub fn today(&mut self, cassette: &Cassette) -> Result<Rc<CurrentSources>> {
        let (scope, file) = (cassette.strings("skills"), cassette.session_file(self.session, self.settings)?);
        let place: PathBuf = file.unwrap_or_else(|| self.settings.absolute(cassette.dir()));
        let key = format!("{place:?} {scope:?} {:?}", cassette.data.inline_session);
        let look = || {
            let sources = cassette.sources(self.session, self.settings)?;
            let key = format!("{:?} {scope:?} {:?}", sources.declared, sources.session.staleness.hash_ignore);
            let walk = || fingerprint::of_skills(&sources, &scope, self.settings, &mut self.notes).map(Rc::new);
            let skills = self.digests.entry(key).or_insert_with(walk).clone()?;
            Ok(Rc::new(CurrentSources { sources, skills }))
        };
        self.seen.entry(key).or_insert_with(look).clone()
    }

    pub fn findings(&mut self, cassette: &Cassette) -> Vec<Staleness> {
        let mut findings = Vec::from_iter(self.tier(cassette));
        let Some(recorded) = &cassette.data.fingerprint else { return findings };
        findings.extend(self.platform(recorded, cassette.data.effects.is_some()));
        findings.extend(fixture(cassette, recorded, self.settings));
        if recorded.skill_hash.is_none() && recorded.skill_sources.is_none() {
            return findings;
        }
        let today = self.today(cassette);
        let unverifiable = |why: String| {
            stale(
                StalenessClass::UnverifiableSkill,
                format!("there is no telling whether the skills have changed: {why}"),
            )
        };
        match &today {
            _ if recorded.skill_hash.is_none() => {
                findings.push(unverifiable("they could not be hashed when it was recorded; record it again".into()))
            }
            Err(error) => findings.push(unverifiable(format!("{error}; if the cassette has moved, pass --session"))),
            Ok(today) if today.skills.skill_hash.is_none() => {
                findings.push(unverifiable("the session's skill folders are missing or unreadable".into()))
            }
            Ok(_) if cassette.data.cassette_version < VERSION => {
                findings.push(unverifiable("its digests are from before format 12; run `cowork rehash`".into()))
            }
            Ok(today) => findings.extend(self.skills(recorded, today)),
        }
        let roots = today.as_ref().map(|today| today.sources.roots()).unwrap_or_default();
        let drifted = recorded.label_provenance.iter().flatten().filter(|source| labels::has_drifted(source, &roots));
        findings.extend(drifted.map(|source| {
            stale(
                StalenessClass::Skill,
                format!("{} no longer offers, in this order: {}", source.file, listing(&source.labels)),
            )
        }));
        findings
    }

    /// How the scenario and its session differ from those that were recorded. A `source` that `only_lends` its assertions
    /// may name any session.
    pub fn scenario_findings(
        &mut self,
        cassette: &Cassette,
        source: Option<&ScenarioFile>,
        only_lends: bool,
    ) -> Vec<Staleness> {
        let mut findings = Vec::new();
        if let Some(source) = source {
            let mut fields = drift::differences(cassette, source, self.settings);
            let is_judged = !only_lends && !self.has_other_session() && !fields.contains(&"session");
            fields.extend(
                (is_judged && drift::names_other_session(cassette, source, self.settings)).then_some("session"),
            );
            let differs = |class, fields: &[&str]| {
                stale(
                    class,
                    format!("{} differs from the recording in {}", source.document.file.display(), listing(fields)),
                )
            };
            let (baseline, own): (Vec<_>, Vec<_>) = fields.into_iter().partition(|field| *field == "baseline");
            findings.extend((!baseline.is_empty()).then(|| differs(StalenessClass::Baseline, &baseline)));
            findings.extend((!own.is_empty()).then(|| differs(StalenessClass::Scenario, &own)));
        }
        if let Some(recorded) = cassette.data.session_fingerprint.as_ref().filter(|_| !self.has_other_session())
            && let Ok(today) = self.today(cassette)
            && let Ok(Some(file)) = cassette.session_file(None, self.settings)
            && session::digest(&today.sources.session) != *recorded
            && !session::matches_older_shape(&today.sources.session, recorded)
        {
            findings
                .push(stale(StalenessClass::Scenario, format!("{} has changed since it was recorded", file.display())));
        }
        findings
    }

    /// `cowork-harness` words the same prompt differently, so its digest says nothing here.
    fn platform(&self, recorded: &Fingerprint, is_ours: bool) -> Option<Staleness> {
        let then = &recorded.baseline;
        match &self.latest {
            Err(error) => Some(stale(StalenessClass::UnverifiableBaseline, &error.message)),
            Ok(latest) if latest.app_version != *then => Some(stale(
                StalenessClass::Baseline,
                format!("it was recorded for Desktop {then}, and the latest is {}", latest.app_version),
            )),
            Ok(_) => (recorded
                .prompt_assets_hash
                .as_ref()
                .filter(|hash| is_ours && **hash != fingerprint::own_prompts_hash()))
            .map(|_| {
                stale(StalenessClass::PromptAssets, "Cowork's system prompt has been reworded since it was recorded")
            }),
        }
    }

    fn skills(&mut self, recorded: &Fingerprint, today: &CurrentSources) -> Vec<Staleness> {
        let now = &today.skills;
        let listed = recorded.file_sigs.as_ref().zip(now.file_sigs.as_ref());
        let listed = listed.map(|(then, now)| changed::changed_files(then, now, &today.sources.roots()));
        let changed = Vec::from_iter(listed.iter().flatten().map(String::as_str));
        // The hash covers folders too, and git lists no empty one.
        if recorded.skill_hash == now.skill_hash || (listed.is_some() && changed.is_empty()) {
            let lost =
                recorded.lost_executables(now.file_sigs.as_deref().unwrap_or_default(), now.executables.as_ref());
            let finding = || {
                stale(
                    StalenessClass::Skill,
                    format!("these files could be run when it was recorded, and cannot now: {}", listing(&lost)),
                )
            };
            return Vec::from_iter((!lost.is_empty()).then(finding));
        } else if recorded.is_git_mode() != now.is_git_mode() {
            let [then, now] =
                [recorded, now].map(|print| if print.is_git_mode() { "git's tracked files" } else { "all files" });
            let files = if changed.is_empty() { String::new() } else { format!(": {}", listing(&changed)) };
            return vec![stale(
                StalenessClass::Format,
                format!("the skills were hashed over {then}, and {now} differ from those{files}"),
            )];
        } else if recorded.agent_scope != now.agent_scope {
            return vec![stale(
                StalenessClass::Format,
                format!("{} was set otherwise when it was recorded", Var::AgentScope.name()),
            )];
        }
        if self.settings.is(Var::DebugSkillHash, "1") {
            self.notes.extend(
                now.file_sigs
                    .iter()
                    .flatten()
                    .map(|(path, digest)| Note::Notice(format!("[skill-hash] {digest} {path}"))),
            );
        }
        let finding = |class, what: &str, files: &[&str]| match files {
            [] => stale(class, format!("{what} changed since it was recorded")),
            files => stale(class, format!("{what} changed since it was recorded: {}", listing(files))),
        };
        if recorded.shared_hash.is_none() || now.shared_hash.is_none() {
            return vec![finding(StalenessClass::Skill, "the skills have", &changed)];
        }
        let (own, shared): (Vec<_>, Vec<_>) = changed.iter().partition(|path| {
            let skill = path.strip_prefix("skills/").and_then(|below| below.split('/').next());
            let agent = agent_name(Path::new(path)).filter(|_| now.agent_scope.is_some());
            skill.or(agent).is_some_and(|name| recorded.skill_scope.iter().flatten().any(|scoped| scoped == name))
        });
        let has_shared_drift = !shared.is_empty() || (changed.is_empty() && recorded.shared_hash != now.shared_hash);
        let findings = [
            has_shared_drift.then(|| finding(StalenessClass::SharedRoot, "the plugin's shared files have", &shared)),
            (!own.is_empty() || changed.is_empty())
                .then(|| finding(StalenessClass::Skill, "the scenario's skills have", &own)),
        ];
        findings.into_iter().flatten().collect()
    }

    fn tier(&mut self, cassette: &Cassette) -> Option<Staleness> {
        if cassette.fidelity() != "cowork" {
            return None;
        }
        let Some(recorded) = &cassette.data.effective_fidelity else {
            return Some(stale(StalenessClass::UnverifiableTier, "it does not say which tier `cowork` stood for"));
        };
        let look = || {
            cowork_plan::baselines::load(cassette.baseline(), self.settings)
                .or_else(|_| cassette.load_baseline(self.settings))
                .map(|baseline| baseline.effective_tier(Tier::Cowork, &Settings::default()))
        };
        let release = cassette.data.fingerprint.as_ref().map(|print| print.baseline.clone());
        match self.tiers.entry((cassette.baseline().into(), release)).or_insert_with(look) {
            Err(error) => Some(stale(StalenessClass::UnverifiableTier, &error.message)),
            Ok(now) => (now.to_string() != *recorded).then(|| {
                stale(StalenessClass::ResolvedTier, format!("`cowork` stood for {recorded}, and now stands for {now}"))
            }),
        }
    }
}

/// Advice for when the image on this machine, which `local` looks up, is not the recorded one.
pub fn image_drift(cassette: &Cassette, local: impl FnOnce() -> Option<Image>) -> Option<String> {
    let recorded = Image::deserialize(cassette.data.environment.as_ref()?.get("agentImage")?).ok()?;
    // The lookup knows only the local lane's image.
    let local =
        local().filter(|local| cassette.lane() == cowork_types::tier::Lane::Local || local.name == recorded.name)?;
    let (then, now) =
        recorded.registry_digest.zip(local.registry_digest).or(recorded.config_id.zip(local.config_id))?;
    (then != now).then(|| format!("agent-image: it was recorded on {} ({then:.19}), and {} is now {now:.19}, so a live run may find other tools", recorded.name, local.name))
}

/// Ways in which a cassette is dated that never fail it. Each starts with its kind and a colon.
pub fn remarks(cassette: &Cassette, evidence: &Evidence) -> Vec<&'static str> {
    let (tier, recording) = (cassette.tier(), &cassette.data);
    let tools = evidence.context.get().and_then(|context| context.tools.as_deref()).unwrap_or_default();
    let replaced: &[&str] = match tier {
        "container" => &["WebFetch"],
        "hostloop" => &["Bash", "WebFetch", "NotebookEdit"],
        _ => &[],
    };
    let can_discover = tools.iter().any(|tool| tool.starts_with("mcp__skills__") || tool.starts_with("mcp__plugins__"));
    let fingerprint = recording.fingerprint.as_ref();
    let remarks = [
        (recording.accepted.is_some(), super::ACCEPTED_REMARK),
        (
            recording.effective_fidelity.is_none() && tier != "cowork",
            "resolved-tier: it does not say which tier ran, so the scenario's is assumed",
        ),
        (
            !replaced.is_empty() && !tools.is_empty() && !can_discover,
            "discovery-surface: it was recorded without Cowork's skill and plugin discovery tools",
        ),
        (
            tools.iter().any(|tool| replaced.contains(&tool.as_str())),
            "replaced-builtin: it was recorded with a built-in tool that Cowork replaces",
        ),
        (
            fingerprint.is_some_and(|print| print.prompt_assets_hash.is_none()),
            "prompt-assets: it has no digest of the system prompt, so a rewording goes unnoticed",
        ),
        (
            fingerprint.and_then(|print| print.skill_sources.as_ref()).is_some_and(|roots| roots.len() > 1),
            "multi-root: it has several skill sources, so renaming one can change its digest",
        ),
    ];
    remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark)).collect()
}

fn fixture(cassette: &Cassette, recorded: &Fingerprint, settings: &Settings) -> Option<Staleness> {
    match Fixture::load(&cassette.fixture_dir(settings)?, settings).and_then(|fixture| fixture.digest()) {
        Ok(now) if Some(&now) == recorded.workspace_fixture_sig.as_ref() => None,
        Ok(_) => Some(stale(StalenessClass::Fixture, "its workspace_fixture has changed")),
        Err(error) => Some(stale(StalenessClass::UnverifiableFixture, error.message)),
    }
}
