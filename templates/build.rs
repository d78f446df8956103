//! Cargo cannot see what `include_dir!` reads, so it is told.

fn main() {
    println!("cargo::rerun-if-changed=wgsl");
}
