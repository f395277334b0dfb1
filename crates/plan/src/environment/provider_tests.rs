use cowork_types::settings::provider::*;
use std::path::Path;

#[test]
fn only_the_chosen_providers_variables_are_kept() {
    let kept = |switch| {
        let given = [("AWS_SECRET_ACCESS_KEY", "1"), ("GOOGLE_APPLICATION_CREDENTIALS", "key.json"), switch];
        let settings = crate::testing::settings_in(Path::new("/project"), &given);
        let passed = Provider::chosen(&settings).map(|provider| provider.environment(&settings));
        let pairs = passed
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("{name}={value}"));
        (Vec::from_iter(pairs), settings.variables().contains_key("AWS_SECRET_ACCESS_KEY"))
    };
    assert_eq!(kept(("CLAUDE_CODE_USE_BEDROCK", "0")), (vec![], false));
    let vertex = ["CLAUDE_CODE_USE_VERTEX=True", "GOOGLE_APPLICATION_CREDENTIALS=/project/key.json"];
    assert_eq!(kept(("CLAUDE_CODE_USE_VERTEX", "True")), (vertex.map(String::from).into(), false));
}
