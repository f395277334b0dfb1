fn main() -> std::process::ExitCode {
    cowork_daemon::main(env!("COWORK_BUILD"))
}
