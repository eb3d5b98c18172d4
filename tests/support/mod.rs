//! What the tests of the real programs share: a folder to work in, launchers, and faults on cue.

// Each test binary uses a part of this.
#![allow(dead_code)]

pub mod oracle;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;

pub const QMSORT: &str = env!("CARGO_BIN_EXE_qmsort");
pub const QMGEN: &str = env!("CARGO_BIN_EXE_qmgen");
pub const QMVERIFY: &str = env!("CARGO_BIN_EXE_qmverify");

/// Longer than any test takes on a busy machine. A program that outlives it hangs.
const PATIENCE: Duration = Duration::from_secs(120);

/// Says that a test cannot run here, past the capture of its output. In CI that is a failure.
pub fn skip(reason: &str) {
    assert!(env::var_os("CI").is_none(), "cannot run: {reason}");
    let test = thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr()
        .write_all(format!("\nSKIPPED {test}: {reason}\n").as_bytes())
        .ok();
}

/// The value of the variable that locates `what`. Without it, the test is skipped.
pub fn located(variable: &str, what: &str) -> Option<PathBuf> {
    let path = env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.exists());
    if path.is_none() {
        skip(&format!("set {variable} to {what}"));
    }
    path
}

/// An Open MPI launcher that may run as root, and with more ranks than cores.
fn open_mpi(launcher: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(launcher);
    command
        .env("OMPI_ALLOW_RUN_AS_ROOT", "1")
        .env("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    // Launchers that start together race to make their common folder.
    let session = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mpi-{}", thread_name()));
    fs::create_dir_all(&session).unwrap();
    command
        .env("OMPI_MCA_orte_tmpdir_base", &session)
        .arg("--oversubscribe");
    command
}

fn thread_name() -> String {
    format!("{:?}", thread::current().id()).replace(|letter: char| !letter.is_ascii_digit(), "")
}

/// `program` on so many ranks of Open MPI, or without a launcher for 0.
pub fn mpirun(ranks: usize, program: &str) -> Command {
    if ranks == 0 {
        return Command::new(program);
    }
    let mut command = open_mpi("mpirun");
    command.args([
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "pml",
        "ob1",
        "-n",
        &ranks.to_string(),
        program,
    ]);
    command
}

/// A `line` for bash, which finds the programs, and fails if any part of a pipeline does.
pub fn shell(line: &str) -> Command {
    let programs = Path::new(QMSORT).parent().unwrap().display();
    let mut shell = Command::new("bash");
    let path = format!(
        "{programs}:{programs}/examples:{}",
        env::var("PATH").unwrap()
    );
    shell
        .args(["-euo", "pipefail", "-c", line])
        .env("PATH", path);
    let allowed = [
        "OMPI_ALLOW_RUN_AS_ROOT",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
        "OMPI_MCA_rmaps_base_oversubscribe",
    ];
    shell.envs(allowed.map(|name| (name, "1")));
    // Open MPI otherwise gives the ranks of a failed job seconds to end, although they have.
    shell.env("OMPI_MCA_odls_base_sigkill_timeout", "0");
    shell
}

/// The Python that has numpy and h5py, running `table.py`.
pub fn table_script() -> Command {
    let mut command = Command::new(env::var_os("QMSORT_PYTHON").unwrap_or("python3".into()));
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/support/table.py"
    ));
    command
}

/// `qmsort` on so many ranks of the Open MPI 5 in `prefix`, with fault tolerance on.
pub fn fault_tolerant(prefix: &Path, ranks: usize) -> Command {
    fault_tolerant_mpirun(prefix, ranks, QMSORT)
}

/// The same for any `program`.
pub fn fault_tolerant_mpirun(prefix: &Path, ranks: usize, program: &str) -> Command {
    let mut command = open_mpi(prefix.join("bin/mpirun"));
    let options = "--with-ft ulfm --mca btl self,sm,tcp --mca btl_tcp_if_include lo --prtemca state_base_recoverable 1";
    command
        .env("LD_LIBRARY_PATH", prefix.join("lib"))
        .args(options.split(' '));
    command.args(["-n", &ranks.to_string(), program]);
    command
}

/// Makes a system call of `command` go wrong. See `faults.c` for what `fault` may say.
pub fn with_fault(mut command: Command, fault: &str) -> Command {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let library = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(concat!(env!("CARGO_CRATE_NAME"), "-faults.so"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/faults.c");
        let draft = library.with_extension(std::process::id().to_string());
        let built = Command::new("cc")
            .args(["-shared", "-fPIC", "-O", source, "-o"])
            .arg(&draft)
            .status();
        assert!(built.unwrap().success());
        fs::rename(draft, &library).unwrap();
        library
    });
    command.env("LD_PRELOAD", &*LIBRARY).env("FAULT", fault);
    command
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "it hangs");
        thread::sleep(Duration::from_millis(2));
    }
}

/// The processes that `parent` has started.
pub fn children(parent: u32) -> Vec<u32> {
    let tasks = fs::read_dir(format!("/proc/{parent}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: String = tasks
        .filter_map(|task| fs::read_to_string(task.path().join("children")).ok())
        .collect();
    lists
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .collect()
}

/// Signals a process that this test started.
pub fn signal(pid: u32, signal: rustix::process::Signal) -> bool {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .is_ok()
}

/// A folder that a test works in.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self::within(env!("CARGO_TARGET_TMPDIR"))
    }

    pub fn within(parent: impl AsRef<Path>) -> Self {
        Self(TempDir::new_in(parent).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in a folder below this one, in order.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name))
            .into_iter()
            .flatten()
            .flatten();
        let mut names: Vec<_> = entries
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort();
        names
    }

    /// The JSON in `report.json`.
    #[track_caller]
    pub fn report(&self) -> serde_json::Value {
        serde_json::from_slice(&self.read("report.json")).unwrap()
    }

    /// A field of each rank in that report.
    pub fn per_rank(&self, field: &str) -> Vec<u64> {
        let report = self.report();
        report["per_rank"]
            .as_array()
            .unwrap()
            .iter()
            .map(|rank| rank[field].as_u64().unwrap())
            .collect()
    }

    /// Runs qmgen, and returns what it wrote to `name`.
    #[track_caller]
    pub fn generate(&self, arguments: &str, name: &str) -> Vec<u8> {
        self.run(Command::new(QMGEN), &format!("{arguments} {name}"))
            .succeeds();
        self.read(name)
    }

    /// Starts `command` here, with more `arguments`.
    pub fn start(&self, mut command: Command, arguments: &str) -> Running {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        let child = command
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Running {
            child,
            stdout,
            stderr,
            command: format!("{command:?}"),
        }
    }

    #[track_caller]
    pub fn run(&self, command: Command, arguments: &str) -> Outcome {
        self.start(command, arguments).finish()
    }

    /// Asserts that `command` ends with `status`, and says `phrase`.
    #[track_caller]
    pub fn expect(&self, command: Command, arguments: &str, status: i32, phrase: &str) {
        self.run(command, arguments).ends_with(status).says(phrase);
    }

    /// The same for qmverify.
    #[track_caller]
    pub fn verify(&self, arguments: &str, status: i32, phrase: &str) {
        self.expect(Command::new(QMVERIFY), arguments, status, phrase);
    }

    /// Runs a `line` of bash.
    #[track_caller]
    pub fn shell(&self, line: &str) -> Outcome {
        self.run(shell(line), "")
    }

    /// Runs qmsort on so many ranks, or without a launcher for 0.
    #[track_caller]
    pub fn sort(&self, ranks: usize, arguments: &str) -> Outcome {
        self.run(mpirun(ranks, QMSORT), arguments)
    }
}

/// A program that is running. Dropping it kills it.
pub struct Running {
    pub child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
    command: String,
}

impl Running {
    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let began = Instant::now();
        wait_until(|| self.has_ended() || began.elapsed() > PATIENCE - Duration::from_secs(1));
        let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        let (stdout, stderr) = (text(self.stdout.path()), text(self.stderr.path()));
        let status = self
            .child
            .try_wait()
            .unwrap()
            .unwrap_or_else(|| panic!("{} hangs:\n{stderr}", self.command));
        Outcome {
            status: status.code(),
            stdout,
            stderr,
            command: self.command.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// How a program ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Outcome {
    #[track_caller]
    pub fn ends_with(&self, status: i32) -> &Self {
        assert_eq!(
            self.status,
            Some(status),
            "{}\n{}",
            self.command,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.ends_with(0)
    }

    #[track_caller]
    pub fn was_killed(&self) -> &Self {
        assert!(
            self.status.is_none_or(|status| status > 128),
            "not killed: {}\n{}",
            self.command,
            self.stderr
        );
        self
    }

    /// Asserts that stderr has `phrase` just once.
    #[track_caller]
    pub fn says(&self, phrase: &str) -> &Self {
        assert_eq!(
            self.stderr.matches(phrase).count(),
            1,
            "'{phrase}' from {}\n{}",
            self.command,
            self.stderr
        );
        self
    }
}
