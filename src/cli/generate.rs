//! What every program can say of itself: its version, its manual page and its shell completions.

use std::{io, process};

use clap::{Arg, Command, Parser, ValueHint};
use clap_complete::Shell;

/// Parses the arguments, unless they ask for a manual page or completions: then prints that and exits.
pub fn parse<P: Parser>() -> Result<P, clap::Error> {
    let generate = Arg::new("generate")
        .long("generate")
        .value_name("WHAT")
        .value_parser(["man", "bash", "zsh", "fish"])
        .exclusive(true)
        .help("Print the manual page, or a shell's completions");
    let command = P::command()
        .version(version())
        .next_help_heading(None::<&str>)
        .arg(generate.clone());
    // Asked apart, since even an exclusive option does not excuse a required group.
    let alone = Command::new("")
        .disable_help_flag(true)
        .arg(generate)
        .try_get_matches();
    match alone
        .ok()
        .and_then(|mut matches| matches.remove_one::<String>("generate"))
    {
        Some(what) => process::exit(print(&what, command).is_err().into()),
        None => P::from_arg_matches(&command.try_get_matches()?),
    }
}

fn print(what: &str, command: Command) -> io::Result<()> {
    let mut text = Vec::new();
    if let Ok(shell) = what.parse::<Shell>() {
        // Without a hint, a shell offers file names for a size or a count.
        let mut command = command.mut_args(|arg| match arg.get_value_hint() {
            ValueHint::Unknown if arg.get_action().takes_values() => {
                arg.value_hint(ValueHint::Other)
            }
            _ => arg,
        });
        let name = command.get_name().to_owned();
        clap_complete::generate(shell, &mut command, name, &mut text);
    } else {
        clap_mangen::Man::new(command.version(env!("CARGO_PKG_VERSION"))).render(&mut text)?;
        text = String::from_utf8_lossy(&text)
            .replace(".SH EXTRA", ".SH NOTES")
            .into();
    }
    io::Write::write_all(&mut io::stdout(), &text)
}

fn version() -> String {
    #[cfg(feature = "mpi")]
    let mpi = {
        use crate::cluster::mpi::{has_fault_tolerance, library};
        format!(
            "{}, {} fault tolerance",
            library(),
            if has_fault_tolerance() {
                "with"
            } else {
                "without"
            }
        )
    };
    #[cfg(not(feature = "mpi"))]
    let mpi = "none, so one process and no fault tolerance";
    format!(
        "{}\nMPI: {mpi}\nvectors: {}",
        env!("CARGO_PKG_VERSION"),
        crate::kernel::back_end()
    )
}
