//! `--runtime`: works a page's controls in a headless browser, once with every request answered 200 and once with 404.

use super::{is_html, is_local};
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::json::{self, Fields};
use cowork_types::pattern;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::excerpt;
use cowork_types::views::analysis::Confirmation;
use serde_json::Value;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use wait_timeout::ChildExt;

const BROWSERS: [&str; 4] =
    ["chromium", "chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"];

const LIMIT: Duration = Duration::from_secs(60);
/// No name resolves and no address has a route, whatever the page tries.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update \
    --disable-sync --use-mock-keychain --no-proxy-server --virtual-time-budget=120000 --dump-dom";

const NO_NETWORK: &str = "--host-resolver-rules=MAP * ~NOTFOUND";
const PRELUDE: &str = r#"<!doctype html><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'">
<script>((status) => {
  document.currentScript.remove();
  const seen = {writes: [], errors: [], said: []};
  const note = (method, url) => {
    const write = {url: String(url), isRead: false, hasDownload: false};
    if (/^(post|put|patch|delete)$/i.test(method)) seen.writes.push(write);
    return write;
  };
  const reveal = (target, write, values) => Object.entries(values).forEach(([key, value]) =>
    Object.defineProperty(target, key, {configurable: true, get: () => (write.isRead = true, value)}));
  const download = () => seen.writes.slice(-1).forEach((write) => write.hasDownload = true);
  window.fetch = async (target, options) => {
    const response = new Response("{}", {status});
    reveal(response, note(options?.method ?? target.method, target.url ?? target),
      {status, ok: status < 400, json: async () => ({}), text: async () => "{}"});
    return response;
  };
  XMLHttpRequest.prototype.open = function (method, url) { reveal(this, note(method, url), {status, responseText: "{}"}); };
  XMLHttpRequest.prototype.setRequestHeader = () => {};
  XMLHttpRequest.prototype.send = function () {
    Object.defineProperty(this, "readyState", {configurable: true, value: 4});
    setTimeout(() => ["readystatechange", "load", "loadend"].forEach((name) => this.dispatchEvent(new Event(name))));
  };
  navigator.sendBeacon = (url) => !!note("post", url);
  URL.createObjectURL = () => (download(), "about:blank");
  HTMLAnchorElement.prototype.click = function () { if (this.hasAttribute("download")) download(); };
  HTMLFormElement.prototype.submit = function () { note(this.getAttribute("method"), this.getAttribute("action") ?? ""); };
  window.alert = window.confirm = window.prompt = (text) => (seen.said.push(text), "1");
  window.open = window.print = window.close = () => null;
  addEventListener("submit", (event) => { if (!event.defaultPrevented) event.target.submit(); event.preventDefault(); });
  addEventListener("click", (event) => { if (event.target.closest("a[href]")) event.preventDefault(); });
  addEventListener("error", (event) => seen.errors.push(event.message));
  addEventListener("load", async () => {
    const controls = [...document.querySelectorAll("button, input, textarea, select, [onclick], [role=button]")].slice(0, 50);
    document.querySelectorAll("form").forEach((form) => form.noValidate = true);
    for (const field of controls.filter((control) => control.matches("textarea, input:not([type]), [type=text], [type=number]"))) field.value ||= "1";
    for (const control of controls) {
      ["input", "change"].forEach((name) => control.dispatchEvent(new Event(name, {bubbles: true})));
      control.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true}));
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
    const has = (selector) => !!document.querySelector(selector);
    const report = {...seen, controls: controls.length, page: document.body.innerHTML, isExternal: has("script[src]") && !has("script:not([src])")};
    document.documentElement.innerHTML = `<pre id="cowork-twin">${encodeURIComponent(JSON.stringify(report))}</pre>`;
  });
})(STATUS)</script>"#;

fn browser(settings: &Settings) -> Option<PathBuf> {
    let names = settings.get(Var::Browser).map_or(BROWSERS.to_vec(), |chosen| vec![chosen]);
    names.iter().flat_map(|name| settings.on_path(name)).find(|path| path.is_file())
}

/// Null if the page never got to its end.
fn visit(browser: &Path, page: &str, status: u16, settings: &Settings) -> std::io::Result<Value> {
    let scratch = tempfile::tempdir()?;
    let (file, dump) = (scratch.path().join("page.html"), scratch.path().join("dump"));
    std::fs::write(&file, PRELUDE.replace("STATUS", &status.to_string()) + page)?;
    let mut command = Command::new(browser);
    command.args(FLAGS.split_whitespace()).arg(NO_NETWORK).arg(format!("--user-data-dir={}", scratch.path().display()));
    // Chromium does not start as root with its sandbox on.
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox")).arg(&file);
    command
        .env_clear()
        .env("HOME", scratch.path())
        .envs(settings.get(Var::Path).map(|path| ("PATH", path)))
        .process_group(0);
    let mut child = command.stdin(Stdio::null()).stdout(std::fs::File::create(&dump)?).stderr(Stdio::null()).spawn()?;
    if child.wait_timeout(LIMIT)?.is_none() {
        rustix::process::kill_process_group(rustix::process::Pid::from_child(&child), rustix::process::Signal::KILL)?;
        child.wait()?;
    }
    let dumped = std::fs::read_to_string(dump)?;
    let report = pattern!(r#"<pre id="cowork-twin">([^<]*)<"#).captures(&dumped);
    Ok(report
        .and_then(|found| json::parse(&percent_encoding::percent_decode_str(&found[1]).decode_utf8_lossy()).ok())
        .unwrap_or_default())
}

fn verdict(accepted: &Value, refused: &Value) -> (&'static str, Vec<String>) {
    let doubts = [
        (accepted.is_null() || refused.is_null()).then(|| "the page did not run to its end".to_owned()),
        accepted
            .list("errors")
            .first()
            .map(|error| format!("the page threw: {}", excerpt(error.as_str().unwrap_or_default(), 200))),
        (accepted["controls"] == 0).then(|| "the page has no control".into()),
        (accepted["isExternal"] == true).then(|| "its scripts are in other files".into()),
    ];
    if let Some(doubt) = doubts.into_iter().flatten().next() {
        return ("inconclusive", vec![doubt]);
    }
    let looks_the_same = ["page", "said"].iter().all(|key| accepted[key] == refused[key]);
    let fates = refused.list("writes").iter().filter_map(|write| {
        let url = write.text("url").filter(|url| is_local(url))?;
        let signs = [
            (write["hasDownload"] == true, "a download follows"),
            (write["isRead"] != true, "the response is never read"),
            (looks_the_same, "the page looks the same when it fails"),
        ];
        let sign = signs.into_iter().find(|(is_seen, _)| *is_seen).map(|(_, sign)| sign);
        Some((
            sign.is_some(),
            format!("a write to {:?}: {}", excerpt(url, 120), sign.unwrap_or("the page shows that it failed")),
        ))
    });
    let (lost, evidence): (Vec<_>, Vec<_>) = fates.collect::<std::collections::BTreeSet<_>>().into_iter().unzip();
    (
        if lost.contains(&true) {
            "lost"
        } else if lost.is_empty() {
            "clean"
        } else {
            "suspect"
        },
        evidence,
    )
}

/// Tries those of these files that are pages.
pub fn confirm_pages(files: &[String], settings: &Settings) -> Vec<Confirmation> {
    files.iter().filter(|path| is_html(path)).map(|path| confirm(path, settings)).collect()
}

fn confirm(path: &str, settings: &Settings) -> Confirmation {
    let visited = || {
        let browser = browser(settings).ok_or("there is no Chromium or Chrome; install one, or set COWORK_BROWSER")?;
        let page = read_text(path.as_ref(), "the page", MAX_CONFIG_BYTES).map_err(|error| error.message)?;
        let visit = |status| {
            visit(&browser, &page, status, settings)
                .map_err(|error| format!("cannot run {}: {error}", browser.display()))
        };
        Ok::<_, String>(verdict(&visit(200)?, &visit(404)?))
    };
    match visited() {
        Err(reason) => Confirmation { path: path.into(), reason: Some(reason), ..Confirmation::default() },
        Ok((verdict, evidence)) => Confirmation {
            path: path.into(),
            available: true,
            reason: None,
            verdict: Some(verdict),
            confidence: Some(if verdict == "lost" { "high" } else { "low" }),
            evidence: Some(evidence),
        },
    }
}
