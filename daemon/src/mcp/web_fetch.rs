//! `web_fetch`: a GET from the host, as Desktop makes it. Provenance and approval decide it, and not the allow-list.

use super::provenance::{Provenance, normal_form};
use super::{Output, tool};
use crate::lock;
use crate::observer::Observer;
use crate::upstream::{NoRoute, Upstream};
use cowork_plan::Plan;
use cowork_types::agent::gate::{Grant, Permission, WEB_FETCH_PREFIX};
use cowork_types::allowlist::{Allowlist, canonical_host, is_subdomain};
use cowork_types::baseline::FetchConfig;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::records::{EgressEntry, Passage};
use cowork_types::json::Fields;
use cowork_types::session::PermissionMode;
use serde_json::{Value, json};
use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use url::Url;

const MAX_BODY_BYTES: usize = 200_000;
const MAX_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn declaration() -> Value {
    let description =
        "Fetches a URL that the user gave or that appeared in a tool result, and returns the body as text.";
    let mut declared = tool("web_fetch", description, json!({"url": {"type": "string"}}), &["url"]);
    // Unlike Cowork's other tools, this one may be deferred.
    declared.as_object_mut().map(|fields| fields.remove("_meta"));
    declared
}

pub struct Fetcher {
    config: FetchConfig,
    /// The hosts that it may dial, and which of them may be local.
    reach: Allowlist,
    /// With an older baseline, `reach` decides in the place of provenance.
    obeys_allowlist: bool,
    /// Hosts that are refused with their subdomains, though `reach` has them.
    deny_list: Vec<String>,
    /// In this mode the agent asks nobody, so nothing could ever be approved.
    skips_permissions: bool,
    upstream: Arc<Upstream>,
    observer: Observer,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    provenance: Provenance,
    approved_hosts: HashSet<String>,
    /// Oldest first.
    fetched: VecDeque<(String, Instant)>,
}

fn host_of(url: &Url) -> String {
    canonical_host(url.host_str().unwrap_or_default())
}

impl Fetcher {
    pub fn new(plan: &Plan, upstream: &Arc<Upstream>, observer: &Observer) -> Option<Self> {
        let approved_hosts = plan.session.web_fetch.approved_domains.iter().map(|host| canonical_host(host)).collect();
        let (session, obeys_allowlist) = (&plan.session, plan.baseline.web_fetch().is_none());
        let reach = if obeys_allowlist { plan.allowlist.clone() } else { Allowlist::new(["*"]) };
        let approved = session.web_fetch.approved_domains.iter().map(|host| &**host);
        let named = session.egress.extra_allow.iter().map(|host| &**host).chain(approved);
        let is_open = session.egress.unrestricted || session.egress.extra_allow.iter().any(|host| &**host == "*");
        plan.swaps_fetch().then(|| Self {
            config: plan.baseline.web_fetch().unwrap_or(FetchConfig { dedup: None }),
            reach: reach.naming(named),
            obeys_allowlist,
            deny_list: if obeys_allowlist && !is_open { plan.behaviour.fetch_deny_list.clone() } else { Vec::new() },
            skips_permissions: plan.session.permission_mode == Some(PermissionMode::BypassPermissions),
            upstream: Arc::clone(upstream),
            observer: observer.clone(),
            memory: Mutex::new(Memory { approved_hosts, ..Memory::default() }),
        })
    }

    /// Takes note of the URLs in a user turn or a tool result.
    pub fn learn(&self, text: &str) {
        lock(&self.memory).provenance.learn(text);
    }

    fn is_allowed(&self, url: &Url) -> bool {
        let memory = lock(&self.memory);
        self.obeys_allowlist || memory.provenance.knows(url) || memory.approved_hosts.contains(&host_of(url))
    }

    /// The approval that this call needs from the user, if it needs one. What is no URL is refused when it is fetched.
    pub fn approval_for(&self, asked: &Permission) -> Option<Permission> {
        let url = Url::parse(asked.input.text("url")?).ok().filter(|url| !self.is_allowed(url))?;
        let host = host_of(&url);
        Some(Permission {
            tool: format!("{WEB_FETCH_PREFIX}{host}"),
            input: json!({"domain": host, "url": asked.input["url"]}),
            ..asked.clone()
        })
    }

    pub fn approve(&self, asked: &Permission, grant: Grant) {
        let Some(url) = asked.input.text("url").and_then(|url| Url::parse(url).ok()) else { return };
        let mut memory = lock(&self.memory);
        memory.provenance.add(&url);
        memory.approved_hosts.extend((grant == Grant::Domain).then(|| host_of(&url)));
    }

    pub(super) async fn fetch(&self, written: &str) -> Output {
        let Ok(url) = Url::parse(written) else { return Output::error(format!("{written} is not a URL.")) };
        if !self.skips_permissions && !self.is_allowed(&url) {
            self.log(&url, Passage::Deny).await;
            return Output::error(
                "That URL came from neither the user nor a tool result. Do not retry; ask the user for it.".into(),
            );
        }
        if let Some(age) = self.age_of(&url) {
            return Output::text(format!("Already fetched {url} {}s ago. Use that earlier result.", age.as_secs()));
        }
        let mut current = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = self.hop(&current).await;
            self.log(&current, if response.is_ok() { Passage::Allow } else { Passage::Deny }).await;
            let response = match response {
                Ok(response) => response,
                Err(why) => return Output::error(format!("{current} was not fetched: {why}.")),
            };
            let location = response.headers().get("location").filter(|_| response.status().is_redirection());
            match location.and_then(|location| current.join(location.to_str().ok()?).ok()) {
                Some(next) => current = next,
                None => return self.read(response, [&url, &current]).await,
            }
        }
        Output::error(format!("{url} redirects more than {MAX_REDIRECTS} times."))
    }

    async fn hop(&self, url: &Url) -> Result<reqwest::Response, &'static str> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err("only http and https are fetched");
        }
        let host = host_of(url);
        if self.deny_list.iter().any(|denied| *denied == host || is_subdomain(&host, denied)) {
            return Err("Cowork fetches nothing from its host");
        }
        let permit = self.reach.permit(&host).ok_or("its host is not on this session's allow-list")?;
        let route = self.upstream.route(&permit, url).await.map_err(|why| match why {
            NoRoute::Local => "it is on the user's own machine or network",
            NoRoute::Unresolved(_) => "its name does not resolve",
        })?;
        let client =
            self.upstream.builder_for(&route).map_err(|_| "the proxy settings are not valid")?.timeout(TIMEOUT);
        let sent = async { client.build()?.get(url.clone()).header("user-agent", "cowork").send().await };
        sent.await.map_err(|_| "the connection failed")
    }

    async fn read(&self, mut response: reqwest::Response, urls: [&Url; 2]) -> Output {
        let mut body = Vec::new();
        while body.len() <= MAX_BODY_BYTES {
            match response.chunk().await {
                Ok(Some(chunk)) => body.extend(chunk),
                Ok(None) => break,
                Err(_) => return Output::error(format!("The connection to {} broke off.", urls[1])),
            }
        }
        let mark = if body.len() > MAX_BODY_BYTES { "\n[truncated]" } else { "" };
        body.truncate(MAX_BODY_BYTES);
        if let Some((_, max_entries)) =
            self.config.dedup.filter(|_| response.status().is_success() && !body.trim_ascii().is_empty())
        {
            let fetched = &mut lock(&self.memory).fetched;
            for url in urls.map(normal_form) {
                fetched.retain(|(known, _)| *known != url);
                fetched.push_back((url, Instant::now()));
            }
            fetched.drain(..fetched.len().saturating_sub(max_entries));
        }
        Output::text(format!("{}{mark}", String::from_utf8_lossy(&body)))
    }

    fn age_of(&self, url: &Url) -> Option<Duration> {
        let (life_ms, _) = self.config.dedup?;
        let url = normal_form(url);
        let age = lock(&self.memory).fetched.iter().find(|(known, _)| *known == url)?.1.elapsed();
        (age < Duration::from_millis(life_ms)).then_some(age)
    }

    async fn log(&self, url: &Url, decision: Passage) {
        let entry = EgressEntry { ts: Some(crate::epoch_ms()), host: host_of(url), decision, ..EgressEntry::default() };
        self.observer.observe(Observation::Egress(entry)).await;
    }
}
