//! Runs the `sh` blocks of each page of the manual, in order, in a folder of the page's own.
#![cfg(feature = "mpi")]

mod support;

use std::fs;
use std::path::Path;

use support::{Folder, QMSORT};

#[test]
fn the_manuals_commands_work() {
    let (root, programs) = (
        Path::new(env!("CARGO_MANIFEST_DIR")),
        Path::new(QMSORT).parent().unwrap(),
    );
    if !programs.join("examples/sort_file").exists() {
        return support::skip("the examples are not built: run `cargo build --examples`");
    }
    if !cfg!(feature = "hdf5") {
        return support::skip("the manual needs --features hdf5");
    }
    let pages = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut block_count = 0;
    for page in pages
        .filter(|path| path.is_file())
        .chain([root.join("README.md")])
    {
        let (text, folder) = (fs::read_to_string(page).unwrap(), Folder::new());
        for block in text.split("```sh\n").skip(1) {
            let lines = block.split("```").next().unwrap();
            let python = r#"python3() { env "${QMSORT_PYTHON:-python3}" "$@"; }"#;
            folder
                .shell(&format!("{python}; set -x\n{lines}"))
                .succeeds();
            block_count += 1;
        }
    }
    assert!(block_count >= 8);
}
