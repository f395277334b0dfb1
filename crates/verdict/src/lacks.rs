//! Says what a sandbox lacked of Cowork's, and how to get it.

use cowork_types::evidence::records::Lack;
use cowork_types::result::SandboxFacts;
use cowork_types::tier::Lane;
use indexmap::IndexSet;

pub fn spoken(name: &str) -> String {
    match name.split_once(':') {
        Some(("python", module)) => format!("the Python module {module}"),
        Some((_, package)) => format!("the Node package {package}"),
        None => format!("the program {name}"),
    }
}

pub fn remedy(name: &str, sandbox: Option<&SandboxFacts>, lane: Lane) -> String {
    let flag = if lane == Lane::Remote { " --lane remote" } else { "" };
    let for_pods = if sandbox.is_some_and(|it| it.backend == "kubernetes") { " --sandbox kubernetes" } else { "" };
    let image = format!("the image of `cowork image build --full{flag}{for_pods}`, named in COWORK_AGENT_IMAGE");
    match sandbox.map(|sandbox| &*sandbox.toolchain) {
        Some("cowork" | "host") if ["soffice", "libreoffice"].contains(&name) => format!(
            "install LibreOffice on this machine (on Debian or Ubuntu, `apt install libreoffice-writer libreoffice-calc \
             libreoffice-impress`), or use Docker with {image}"
        ),
        Some("cowork") => {
            "the native sandbox cannot have it, so name a Docker image that has it in COWORK_AGENT_IMAGE".into()
        }
        Some("host") => "use Cowork's toolchain, with `--toolchain cowork`, or install it on this machine".into(),
        _ => format!("use {image}, or on Linux `--sandbox native`"),
    }
}

/// Such as "the program soffice, which Cowork has and this sandbox lacks; install …".
pub fn describe(lacks: &[Lack], sandbox: Option<&SandboxFacts>, lane: Lane) -> String {
    let advice = |lack: &Lack| match &lack.why {
        Some(why) => format!("{why}; `cowork toolchain fetch` gets it ahead of time"),
        None => remedy(&lack.name, sandbox, lane),
    };
    let names = cowork_types::text::listing(lacks.iter().map(|lack| spoken(&lack.name)));
    let advice = Vec::from_iter(IndexSet::<_>::from_iter(lacks.iter().map(advice)));
    format!("{names}, which Cowork has and this sandbox lacks: {}", advice.join("; "))
}
