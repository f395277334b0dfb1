//! The cluster of `.ci/kubernetes.sh`. Each project has a namespace of its own, from the manifests that we ship, and
//! only the rights of their role.

use super::machine::{AGENT, DOCKER_HOST, OLD_AGENT};
use super::{Project, base_image, eventually, repository};
use serde_json::{Value, json};
use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, Mutex};

fn admins_kubeconfig() -> String {
    std::env::var("COWORK_TEST_KUBECONFIG").expect("run `.ci/kubernetes.sh up`, and set COWORK_TEST_KUBECONFIG")
}

pub fn obstacle() -> Option<&'static str> {
    std::env::var_os("COWORK_TEST_KUBECONFIG").is_none().then_some("COWORK_TEST_KUBECONFIG names no test cluster")
}

/// Built by the product, and put on the node.
static POD_IMAGE: LazyLock<&str> = LazyLock::new(|| {
    let (mut project, tag) = (Project::new(None), "localhost/cowork-test-pod:1");
    project.set("DOCKER_HOST", &DOCKER_HOST);
    // The one for the old baseline's tests lies under the other.
    for (agent, base) in [(&*OLD_AGENT, &*base_image()), (&*AGENT, tag)] {
        project.set("COWORK_AGENT_BINARY", agent.to_str().unwrap());
        project
            .cowork(&["image", "build", "--sandbox", "kubernetes", "--bare", "--base-image", base, "--tag", tag])
            .exits(0);
    }
    load_image(tag);
    tag
});

fn load_image(tag: &str) {
    let mut load = Command::new("bash");
    load.args(["-o", "pipefail", "-c", r#"docker save "$0" | .ci/kubernetes.sh load"#, tag]).current_dir(repository());
    let loaded = load.output().unwrap();
    assert!(loaded.status.success(), "{}", String::from_utf8_lossy(&loaded.stderr));
}

#[track_caller]
fn kubectl(namespace: &str, args: &[&str], input: &str) -> String {
    let mut command = Command::new(repository().join("target/kubernetes/bin/kubectl"));
    command.args(["--kubeconfig", &admins_kubeconfig(), "--namespace", namespace]).args(args);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "kubectl {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Project {
    /// With the stem `enforced`, the cluster's stand-in for a network plugin cuts the sandboxes off.
    pub fn use_namespace(&mut self, stem: &str) {
        self.set("COWORK_AGENT_IMAGE", &POD_IMAGE);
        let name = format!("{stem}-{:x}", fastrand::u64(..));
        let read = |file| std::fs::read_to_string(repository().join(format!("kubernetes/{file}.yaml"))).unwrap();
        let manifests = ["namespace", "role", "policy"]
            .map(read)
            .join("---\n")
            .replace("namespace: cowork", &format!("namespace: {name}"));
        kubectl(
            &name,
            &["create", "--validate=false", "--filename", "-"],
            &manifests.replacen("name: cowork", &format!("name: {name}"), 1),
        );
        let mut config: Value = serde_json::from_str(&std::fs::read_to_string(admins_kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"token": kubectl(&name, &["create", "token", "coworkd"], "").trim()});
        // For a test that becomes another user.
        let authority = self.root.path().join("cluster.crt");
        std::fs::copy(config["clusters"][0]["cluster"]["certificate-authority"].as_str().unwrap(), &authority).unwrap();
        config["clusters"][0]["cluster"]["certificate-authority"] = authority.to_str().into();
        let file = self.root.path().join("kubeconfig");
        std::fs::write(&file, config.to_string()).unwrap();
        self.set("KUBECONFIG", file.to_str().unwrap());
        self.set("COWORK_KUBERNETES_NAMESPACE", &name);
    }

    /// As the cluster's administrator, in the project's namespace.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        kubectl(&self.env["COWORK_KUBERNETES_NAMESPACE"], args, "")
    }

    #[track_caller]
    pub fn kubectl_with(&self, args: &[&str], input: Value) -> String {
        kubectl(&self.env["COWORK_KUBERNETES_NAMESPACE"], args, &input.to_string())
    }

    pub fn pods(&self) -> Vec<Value> {
        let mut listed: Value = serde_json::from_str(&self.kubectl(&["get", "pods", "--output", "json"])).unwrap();
        serde_json::from_value(listed["items"].take()).unwrap()
    }

    pub fn edit_kubeconfig(&self, change: impl FnOnce(&mut Value)) {
        let mut config = self.read_json(&self.env["KUBECONFIG"]);
        change(&mut config);
        self.write(&self.env["KUBECONFIG"], config.to_string());
    }

    pub fn limit_pods(&self, count: u32) {
        self.kubectl(&["create", "quota", "few", &format!("--hard=pods={count}")]);
        let used = || self.kubectl(&["get", "quota", "few", "--output", "jsonpath={.status.used.pods}"]);
        eventually("the quota to be counted", || (!used().is_empty()).then_some(()));
    }

    /// Puts a relay before the API server, and returns a function that cuts all of its connections.
    pub fn relay_api(&self) -> impl Fn() + use<> {
        let (listener, open) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<TcpStream>>>::default());
        let mut server = format!("https://{}", listener.local_addr().unwrap()).into();
        self.edit_kubeconfig(|config| std::mem::swap(&mut config["clusters"][0]["cluster"]["server"], &mut server));
        let accepted = Arc::clone(&open);
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let far = TcpStream::connect(server.as_str().unwrap().trim_start_matches("https://")).unwrap();
                for [mut from, mut to] in
                    [[&near, &far], [&far, &near]].map(|ends| ends.map(|end| end.try_clone().unwrap()))
                {
                    to.set_nodelay(true).unwrap();
                    std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                }
                accepted.lock().unwrap().push(near);
            }
        });
        move || open.lock().unwrap().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)))
    }
}
