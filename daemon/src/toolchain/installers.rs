//! Runs the toolchain's own pip and npm, which know their registries, read the caller's mirrors, and check our digests.

use super::job::{Digests, Job};
use crate::blocking;
use cowork_types::error::Context;
use cowork_types::settings::{Settings, Var};
use cowork_types::toolchain::{Installer, STUB_MODULES};
use cowork_types::{Error, Result, pattern, text};
use serde_json::json;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::process::Command;

const SYSTEM_CERTIFICATES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"];
/// Those that say where packages come from. The others could change what is installed, or where.
const PIP_VARIABLES: [Var; 12] = [
    Var::PipIndex,
    Var::PipExtraIndex,
    Var::PipFindLinks,
    Var::PipNoIndex,
    Var::PipTrustedHost,
    Var::PipProxy,
    Var::PipCert,
    Var::PipClientCert,
    Var::PipSettings,
    Var::PipTimeout,
    Var::PipRetries,
    Var::RequestsCerts,
];

/// The folder of the part that has this one's installer.
fn installer_home(job: &Job) -> Result<PathBuf> {
    let part = job.part.needs().next().ok_or_else(|| Error::internal("the built-in part names no installer"))?;
    Ok(job.dir.join(&part.id))
}

/// The installers look for certificates at their path in the sandbox, so here they must be told of some.
fn certificates(home: &Path, settings: &Settings) -> PathBuf {
    let system = || SYSTEM_CERTIFICATES.iter().map(PathBuf::from).find(|file| file.is_file());
    let named = settings.get(Var::CertFile).map(|file| settings.cwd.join(file));
    named.or_else(system).unwrap_or_else(|| home.join("ssl/cacert.pem"))
}

fn command(job: &Job, program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("TMPDIR", job.scratch).env("LANG", "C.UTF-8").current_dir(job.scratch);
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

async fn run(name: &str, command: &mut Command) -> Result<()> {
    let output = cowork_sandbox::spawn_fresh(command.stdout(Stdio::null()).stderr(Stdio::piped()));
    let output = output.cannot(format!("start {name}"))?.wait_with_output().await.cannot(format!("run {name}"))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    // A mirror's address may hold a password.
    let said = pattern!(r"://[^/\s]*@").replace_all(&said, "://");
    let why = format!(
        "{name} failed: {}",
        text::excerpt(&said[said.floor_char_boundary(said.len().saturating_sub(700))..], 700)
    );
    Err(match pattern!("DO NOT MATCH THE HASHES|EINTEGRITY").is_match(&said) {
        true => Error::boundary(why).hint("Your mirror or proxy sent another file than the pinned one."),
        false => Error::runtime(why),
    })
}

/// A sandbox cannot write bytecode, and without it `import pandas` takes seconds.
async fn compile(job: &Job<'_>, python: &Path, folder: &Path) -> Result<()> {
    // A file may fail to compile, as a template does. The bytecode holds even if the cache is restored with other times.
    let script = "import compileall, py_compile, re, sys\n\
        compileall.compile_dir('.', ddir=sys.argv[1], force=True, quiet=2, workers=0,\n\
        rx=re.compile('/tests?/'),\n\
        invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)";
    let inside = Path::new(&job.part.prefix()).join(folder.strip_prefix(job.tree()).unwrap_or(folder));
    run("python", command(job, python).args(["-I", "-B", "-c", script]).arg(inside).current_dir(folder)).await
}

/// What conda would do once a part's packages are unpacked.
pub async fn set_up(job: &Job<'_>) -> Result<()> {
    let tree = job.tree();
    match job.part.name() {
        "python" => {
            let site = blocking(|| link_libraries(job)).cannot_path("write in", &tree)?;
            compile(job, &tree.join("bin/python3"), &site).await
        }
        "graphviz" => {
            let mut dot = command(job, &tree.join("bin/dot"));
            run("dot", dot.arg("-c").env("GVBINDIR", tree.join("lib/graphviz"))).await
        }
        "imagemagick" => {
            // Its default font is one of Ghostscript's, which is in another part.
            let font = "/usr/share/fonts/truetype/liberation/LiberationSans-Regular.ttf";
            let list = format!(r#"<typemap><type name="helvetica" family="Helvetica" glyphs="{font}"/></typemap>"#);
            let file = tree.join("etc/ImageMagick-7/type-ghostscript.xml");
            tokio::fs::write(&file, list).await.cannot_path("write", &file)
        }
        _ => Ok(()),
    }
}

/// Puts pip and the parts of libraries on Python's path. Returns pip's folder, which unlike the standard library has no bytecode.
fn link_libraries(job: &Job) -> std::io::Result<PathBuf> {
    let tree = job.tree();
    let site = tree.join("lib").join(tree.join("bin/python3").read_link()?).join("site-packages");
    for entry in fs::read_dir(tree.join("site-packages"))? {
        entry.and_then(|entry| fs::rename(entry.path(), site.join(entry.file_name())))?;
    }
    // Python passes over a folder that is not there yet.
    let parts = job.part.neighbours().filter(|part| part.installer == Installer::Pip).map(|part| part.prefix());
    fs::write(site.join("cowork.pth"), String::from_iter(parts.chain([STUB_MODULES.into()]).map(|line| line + "\n")))?;
    Ok(site)
}

pub async fn pip(job: &Job<'_>) -> Result<()> {
    let (home, settings, tree) = (installer_home(job)?, job.settings, job.tree());
    let (python, list, cache) = (home.join("bin/python3"), job.scratch.join("pins.txt"), job.scratch.join("cache"));
    tokio::fs::write(&list, job.pins()?.join("\n")).await.cannot_path("write", &list)?;
    job.meter.watch(cache.clone());
    let mut pip = command(job, &python);
    pip.args(["-I", "-B", "-m", "pip", "install", "--require-hashes", "--no-deps", "--no-build-isolation"]);
    pip.args(["--no-compile", "--no-user", "--no-input", "--quiet", "--disable-pip-version-check"]);
    pip.arg("--requirement").arg(&list).arg("--target").arg(&tree).arg("--cache-dir").arg(&cache);
    // A relative path in one of these starts at the caller's directory.
    let path_or_text = |value: &str| Some(settings.cwd.join(value)).filter(|it| it.exists()).unwrap_or(value.into());
    blocking(|| {
        pip.envs(settings.for_tools()).env(Var::CertFile.name(), certificates(&home, settings));
        pip.envs(PIP_VARIABLES.iter().filter_map(|var| Some((var.name(), path_or_text(settings.get(*var)?)))));
    });
    run("pip", pip.env("PIP_REQUIRE_VIRTUALENV", "0").env("PIP_ROOT_USER_ACTION", "ignore")).await?;
    compile(job, &python, &tree).await
}

pub async fn npm(job: &Job<'_>) -> Result<()> {
    let (home, settings, tree) = (installer_home(job)?, job.settings, job.tree());
    let (project, cache, packages) = (tree.join("lib"), job.scratch.join("cache"), Digests::load()?.npm);
    let write = || {
        fs::create_dir_all(&project)?;
        fs::write(project.join("package.json"), packages[""].to_string())?;
        fs::write(project.join("package-lock.json"), json!({"lockfileVersion": 3, "packages": packages}).to_string())?;
        symlink("lib/node_modules/.bin", tree.join("bin"))
    };
    blocking(write).cannot_path("write in", &project)?;
    job.meter.watch(cache.clone());
    let mut npm = command(job, &home.join("bin/node"));
    npm.arg(home.join("lib/node_modules/npm/bin/npm-cli.js")).arg("ci").arg("--cache").arg(&cache);
    npm.args(["--install-strategy=shallow", "--ignore-scripts", "--include=optional", "--bin-links", "--global=false"]);
    npm.args(["--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", "--logs-max=0"]);
    blocking(|| {
        let mut variables = BTreeMap::from_iter(
            cowork_plan::environment::for_npm(settings).map(|(name, value)| (name.clone(), PathBuf::from(value))),
        );
        variables.insert(Var::CertFile.name().into(), certificates(&home, settings));
        variables.entry(Var::NodeCerts.name().into()).or_insert_with(|| certificates(&home, settings));
        // This npm would look beside itself, and not beside the caller's.
        npm.args(
            cowork_plan::environment::global_npmrc(settings)
                .iter()
                .flat_map(|file| [Path::new("--globalconfig"), file]),
        );
        npm.envs(variables);
    });
    run("npm", npm.current_dir(&project)).await
}
