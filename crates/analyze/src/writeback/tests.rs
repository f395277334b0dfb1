use super::examine;

/// `lost`, `suspect`, nothing, or the stage that failed.
#[track_caller]
fn check(path: &str, text: &str, expected: &str) {
    let outcome = match examine(path, text) {
        Ok(flaws) => {
            Vec::from_iter(flaws.iter().map(|flaw| flaw.rule.trim_start_matches("artifact-write-back-"))).join(" ")
        }
        Err((stage, _)) => stage.into(),
    };
    assert_eq!(outcome, expected, "{text:.300}");
}

#[test]
fn calls_are_judged_by_what_the_page_does_with_them() {
    for (code, expected) in [
        ("fetch('/api', POST).then(() => say('Saved'))", "lost"),
        ("const A = '/a', B = [A, `b${1}`].join('/'); await fetch(B + 'c', POST); say('Submitted')", "lost"),
        ("navigator.sendBeacon('http://127.0.0.9:80/a')", "lost"),
        ("const x = new XMLHttpRequest(); x.open('PUT', 'a'); x.send(); say('saved')", "lost"),
        ("axios({url: '/a', method: 'patch'}); say('success')", "lost"),
        ("$.ajax({url: '/a', type: 'POST'}); say('success')", "lost"),
        ("function send(to) { return fetch(to, POST) } send('/a'); say('saved')", "lost"),
        ("const r = await fetch('/a', POST); if (!r.ok) link.download = 'a.json'", "lost"),
        ("const C = {live: true}; if (!C.live) {} else { fetch('/a', POST); say('saved') }", "lost"),
        ("fetch('/a', POST).then(res => say(res.ok ? 'saved' : 'no'))", "suspect"),
        ("const sent = await fetch('/a', POST); say('saved')", "suspect"),
        ("fetch('/a', options); say('saved')", "suspect"),
        ("let u = '/a'; u = other; fetch(u, POST); say('saved')", "suspect"),
        ("if (online) { fetch('/a', POST); say('saved') }", "suspect"),
        ("axios; api.post('/a'); say('saved')", "suspect"),
        ("const a = b + b, b = a + a; fetch(a, POST)", "suspect"),
        ("fetch('/a'); say('saved')", ""),
        ("fetch(`https://a.example/${id}`, POST); fetch('//a.example', POST); say('saved')", ""),
        ("const on = false; on && fetch('/a', POST); say('saved')", ""),
        ("// fetch('/a', POST)\nsay(\"fetch('/a', POST) saved\")", ""),
        ("switch (k) { case 1: fetch('/a', POST) }", "unsupported-guard"),
        ("fetch('/a', {{ options }})", "parse"),
    ] {
        check(
            "a.html",
            &format!("<p>é</p><script>{}</script>", code.replace(", POST", ", {method: 'POST'}")),
            expected,
        );
    }
}

#[test]
fn forms_follow_their_controls() {
    check("a.html", "<form method=POST><input></form>", "lost");
    check("a.html", "<form id=f action=https://a.example method=post></form><button form=f formaction=/save>", "lost");
    check("a.html", "<form method=post><button formmethod=get></button></form>", "");
    check("a.html", "<form method=post onsubmit='go()'></form>", "suspect");
    check("a.html", "<!-- <form method=post></form> -->", "");
}

#[test]
fn pages_are_found_inside_programs_and_keep_their_lines() {
    let python = "PAGE = '''<html>\r\n<script>\r\nnavigator.sendBeacon('/a')\r\n</script>'''";
    assert_eq!(examine("a.py", python).unwrap()[0].line, 3);
    check("a.py", "print('<html>' + 'fetch(')", "extract");
    check("a.js", "document.title = ''; navigator.sendBeacon('/a')", "lost");
    check("a.js", "fetch('/a', {method: 'POST'}); console.log('saved')", "");
}

#[test]
fn what_is_too_deep_or_too_large_is_refused() {
    for opening in ["(", "[", "!", "a=>", "{a:", "new "] {
        let code = format!("<script>fetch(a);x={}</script>", opening.repeat(20_000));
        assert!(matches!(examine("a.html", &code), Err(("parse" | "node-limit", _))), "{opening}");
    }
    check("a.html", &format!("<script>fetch(a{})</script>", "+a".repeat(40_000)), "node-limit");
    check("a.html", &format!("<script>fetch(a)</script>{}", " ".repeat(3_000_000)), "size");
}
