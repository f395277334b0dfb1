//! The files that hand the daemon to systemd or launchd.

use cowork_types::pattern;

const SERVICE: &str = include_str!("../../../../systemd/coworkd.service");
const SOCKET: &str = include_str!("../../../../systemd/coworkd.socket");
const AGENT: &str = include_str!("../../../../launchd/dev.cowork.coworkd.plist");

/// `words` are the program, the name that it is started under, and its arguments.
pub fn systemd_units(words: &[String], socket: &str) -> [String; 2] {
    let quoted = |(index, word): (usize, &String)| {
        let escaped = word.replace('\\', r"\\").replace('"', r#"\""#).replace('%', "%%");
        // Variables are expanded in the arguments alone.
        if index == 0 { format!("\"@{escaped}\"") } else { format!("\"{}\"", escaped.replace('$', "$$")) }
    };
    let command = words.iter().enumerate().map(quoted).collect::<Vec<_>>().join(" ");
    [
        pattern!("(?m)^ExecStart=.*$").replace(SERVICE, |_: &regex::Captures| format!("ExecStart={command}")).into(),
        pattern!("(?m)^ListenStream=.*$")
            .replace(SOCKET, |_: &regex::Captures| format!("ListenStream={}", socket.replace('%', "%%")))
            .into(),
    ]
}
pub fn launchd_agent(words: &[String]) -> String {
    let string = |word: &String| {
        format!("<string>{}</string>", word.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let arguments: String = words[1..].iter().map(string).collect();
    let program =
        format!("<key>Program</key>{}\n  <key>ProgramArguments</key><array>{arguments}</array>", string(&words[0]));
    pattern!("(?s)<key>Program</key>.*?</array>").replace(AGENT, |_: &regex::Captures| program.clone()).into()
}
#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn a_path_stays_text_in_the_launchd_agent() {
        let agent = launchd_agent(&["/a <b> & $1/cowork".into(), "coworkd".into()]);
        assert!(agent.contains("<key>Program</key><string>/a &lt;b&gt; &amp; $1/cowork</string>"), "{agent}");
        assert!(agent.contains("<array><string>coworkd</string></array>") && agent.contains("KeepAlive"), "{agent}");
    }
}
