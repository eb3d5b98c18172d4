//! SIGBUS, which is how a mapping reports that its file was cut short after its pages were loaded.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

static LAST_WORDS: OnceLock<(String, bool)> = OnceLock::new();

/// Makes SIGBUS print `message` and exit with status 1. With `conspicuously` the process kills
/// itself instead, because fault-tolerant MPI can overlook a rank that merely exits.
pub fn exit_on_bus_error(message: String, conspicuously: bool) {
    LAST_WORDS.get_or_init(|| (message, conspicuously));
    // SAFETY: the handler makes only calls that are safe in one. `signal-hook` would first run the
    // handler before it, and MPI's prints a stack trace.
    unsafe { libc::signal(libc::SIGBUS, handler as *const () as libc::sighandler_t) };
}

extern "C" fn handler(_: libc::c_int) {
    static SPOKEN: AtomicBool = AtomicBool::new(false);
    // Any other thread that faults returns, and faults again until the first has ended the process.
    let Some((message, conspicuously)) = LAST_WORDS
        .get()
        .filter(|_| !SPOKEN.swap(true, Ordering::SeqCst))
    else {
        return;
    };
    // SAFETY: the message is never freed, and these calls are safe in a handler.
    unsafe {
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
        if *conspicuously {
            libc::raise(libc::SIGKILL);
        }
        libc::_exit(1);
    }
}
