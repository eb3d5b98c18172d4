//! Links Debian's HDF5 statically. Its shared library loads thirty others for remote files, which
//! would cost every start of every rank 6 ms and 6 MiB.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("DEP_HDF5_INCLUDE").is_ok_and(|it| it == "/usr/include/hdf5/serial") {
        // The linker drops those that nothing calls.
        for library in ["static:-bundle=hdf5", "sz", "z", "curl", "crypto"] {
            println!("cargo::rustc-link-lib={library}");
        }
    }
}
