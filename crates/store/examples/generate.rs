//! Rewrites the files that are generated from the types.

fn main() -> std::io::Result<()> {
    let repository = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    cowork_store::reference::files()
        .into_iter()
        .try_for_each(|(path, content)| std::fs::write(repository.join(path), content))
}
