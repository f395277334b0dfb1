//! `cowork completions` and `cowork man`

use crate::Context;
use crate::output::Exit;
use crate::terminal::write_out;
use clap::Command;
use cowork_report::text::line;
use cowork_types::Result;
use cowork_types::error::Context as _;
use std::path::Path;

pub fn completions(mut grammar: Command, shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, "cowork", &mut script);
    write_out(String::from_utf8_lossy(&script).trim_end());
    Exit::OK
}

pub fn man(context: &Context, grammar: Command, out: Option<&Path>) -> Result<Exit> {
    let grammar = grammar.disable_help_subcommand(true);
    if let Some(dir) = out {
        std::fs::create_dir_all(dir)
            .and_then(|()| clap_mangen::generate_to(grammar, dir))
            .cannot_path("write in", dir)?;
        context.output.say(&line(&format!("wrote the pages to {}", dir.display())));
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(grammar).render(&mut page).cannot("make the page")?;
        write_out(String::from_utf8_lossy(&page).trim_end());
    }
    Ok(Exit::OK)
}
