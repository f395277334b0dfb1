//! A real terminal, to type into and to read.

use super::Project;
use std::process::Command;
use std::time::{Duration, Instant};

pub struct Tmux<'a>(&'a Project);

impl<'a> Tmux<'a> {
    pub fn obstacle() -> Option<&'static str> {
        Command::new("tmux").arg("-V").output().is_err().then_some("tmux is not installed")
    }

    /// Runs `cowork` with these arguments, and then prints its exit code and whether the terminal still echoes.
    pub fn start(project: &'a Project, args: &[&str]) -> Self {
        let tmux = Self(project);
        let script = r#""$@"; echo "exit $? $(stty -a | tr ' ' '\n' | grep -x -- '-\?echo')"; sleep 600"#;
        let session =
            ["new-session", "-d", "-x", "120", "-y", "60", "sh", "-c", script, "sh", project.program.to_str().unwrap()];
        tmux.run(&[&session, args].concat());
        tmux
    }

    pub fn run(&self, args: &[&str]) -> String {
        let own = ["-u", "-f", "/dev/null", "-S", "tmux.sock"];
        let output = self.0.command("tmux".as_ref(), &[&own, args].concat()).output().unwrap();
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Each is text, or the name of a key.
    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    /// The screen, once it shows `text`.
    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        let began = Instant::now();
        loop {
            let screen =
                self.run(&["capture-pane", "-p", "-J"]).lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
            if screen.contains(text) {
                return screen;
            }
            assert!(began.elapsed() < Duration::from_secs(60), "{text:?} never showed:\n{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.run(&["kill-server"]);
    }
}
