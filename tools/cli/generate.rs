//! What every program can say of itself: its version, its manual page and its shell completions.

use std::io::{self, Write};

use clap::{Arg, ArgMatches, Command, ValueHint};
use clap_complete::Shell;

use crate::internals::{cluster, kernel};

/// A program's manual page, or its completions for a shell.
pub struct Page {
    /// `man`, or the shell.
    pub name: String,
    command: Command,
}

impl Page {
    /// The option that asks for one.
    pub fn option() -> Arg {
        Arg::new("generate")
            .long("generate")
            .value_name("WHAT")
            .value_parser(["man", "bash", "zsh", "fish"])
            .help("Print the manual page, or a shell's completions")
    }

    /// The page of `command` that the `given` arguments ask for, if they do.
    pub fn asked(given: &ArgMatches, command: &Command) -> Option<Self> {
        Some(Self {
            name: given.get_one::<String>("generate")?.clone(),
            command: command.clone(),
        })
    }

    /// Writes it to stdout.
    pub fn print(self) -> io::Result<()> {
        let mut text = Vec::new();
        if let Ok(shell) = self.name.parse::<Shell>() {
            // Without a hint, a shell offers file names for a size or a count.
            let mut command = self.command.mut_args(|arg| match arg.get_value_hint() {
                ValueHint::Unknown if arg.get_action().takes_values() => {
                    arg.value_hint(ValueHint::Other)
                }
                _ => arg,
            });
            let name = command.get_name().to_owned();
            clap_complete::generate(shell, &mut command, name, &mut text);
        } else {
            let command = self.command.version(env!("CARGO_PKG_VERSION"));
            clap_mangen::Man::new(command).render(&mut text)?;
            text = String::from_utf8_lossy(&text)
                .replace(".SH EXTRA", ".SH NOTES")
                .into();
        }
        io::stdout().write_all(&text)
    }
}

/// The release, and what it runs on.
pub fn version() -> String {
    let (network, vectors) = (cluster::mpi::describe(), kernel::back_end());
    let hdf5 = crate::internals::record::describe_hdf5();
    format!(
        "{}\n{network}\n{hdf5}\nvectors: {vectors}",
        env!("CARGO_PKG_VERSION")
    )
}
