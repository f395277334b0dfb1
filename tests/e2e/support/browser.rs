//! A real browser, to look at a page.

use super::{Outcome, Project, assert_has};
use serde_json::Value;

/// `probe` is the body of a function. It runs in a copy with no policy, so what holds there is owed to the escaping alone.
pub fn browse(project: &mut Project, page: &str, probe: &str) -> Value {
    let page = project.read(page);
    assert_has(&page, r#"http-equiv="Content-Security-Policy" content="default-src 'none';"#);
    let script =
        format!("<script>onload = () => document.body.textContent = JSON.stringify((() => {{{probe}}})())</script>");
    project.write("probed.html", page.replacen("Content-Security-Policy", "Unused", 1) + &script);
    let mut flags = vec!["--headless", "--disable-gpu", "--no-first-run", "--user-data-dir=browser", "--dump-dom"];
    flags.extend([
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    project.set("LANG", "C.UTF-8");
    let file = project.path("probed.html");
    let shown = Outcome::of(project.command("chromium".as_ref(), &flags).arg(file).spawn().unwrap()).exits(0).stdout;
    serde_json::from_str(shown.split("<body>").nth(1).unwrap().split("</body>").next().unwrap()).unwrap()
}
