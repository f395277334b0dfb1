use prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=cowork");
    let mut files =
        Result::<Vec<_>, _>::from_iter(std::fs::read_dir("cowork/v1")?.map(|entry| entry.map(|it| it.path())))?;
    files.sort();
    let descriptors = protox::compile(files, ["."])?;
    let out_dir = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out_dir.join("descriptors.bin"), descriptors.encode_to_vec())?;
    // A caller's variables hold its token, which must never reach a log.
    let builder = tonic_prost_build::configure().skip_debug([".cowork.v1.Caller"]);
    // Events are few and short-lived, and a box would only burden those who match on them.
    let builder = builder.enum_attribute(".cowork.v1.RunEvent.event", "#[allow(clippy::large_enum_variant)]");
    let builder = builder.enum_attribute(".cowork.v1.GateEvent.event", "#[allow(clippy::large_enum_variant)]");
    Ok(builder.compile_fds(descriptors)?)
}
