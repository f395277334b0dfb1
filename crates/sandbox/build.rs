//! Compiles the guest as a static Linux program, so that it runs in any image and under a macOS daemon.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn compile(target: &str, extra: &[&str], output: &Path) -> Result<(), String> {
    let compiled = Command::new(var("RUSTC").unwrap_or("rustc".into()))
        .args(["../guest/src/lib.rs", "--edition=2024", "--crate-type=bin", "--crate-name=guest", "--target", target])
        .args(["-Copt-level=s", "-Clto", "-Cpanic=abort", "-Cstrip=symbols", "-Ctarget-feature=+crt-static"])
        .args(extra)
        .arg("-o")
        .arg(output)
        .output()
        .map_err(|error| error.to_string())?;
    if compiled.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&compiled.stderr).into_owned()) }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../guest/src");
    let output = Path::new(&var("OUT_DIR")?).join("guest");
    let musl = format!("{}-unknown-linux-musl", var("CARGO_CFG_TARGET_ARCH")?);
    let Err(musl_error) = compile(&musl, &["-Clinker=rust-lld"], &output) else { return Ok(()) };
    let remedy = format!("run `rustup target add {musl}`, and build cowork again");

    if var("CARGO_CFG_TARGET_OS")? == "linux" {
        let linker = var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")).ok();
        if let Err(error) = compile(&var("TARGET")?, linker.as_deref().as_slice(), &output) {
            eprintln!("{error}");
            println!(
                "cargo::error=cannot build the sandbox's guest: install the static C library (glibc-static), or {remedy}"
            );
        }
    } else {
        eprintln!("{musl_error}");
        println!("cargo::error=cannot build the sandbox's guest, which is a Linux program: {remedy}");
        println!(
            "cargo::error=if your Rust does not come from rustup, as Homebrew's does not, install it from https://rustup.rs first"
        );
    }
    Ok(())
}
