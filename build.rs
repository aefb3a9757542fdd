//! Builds and binds the C shim, and writes our own header.

use std::error::Error;
use std::path::PathBuf;

type Result = std::result::Result<(), Box<dyn Error>>;

const SHIM: &str = "src/ffi/shim.c";
const SHIM_HEADER: &str = "src/ffi/shim.h";
const EXPORTS: &str = "src/ffi/exports.rs";
const HEADER_STYLE: &str = "src/ffi/cbindgen.toml";

fn main() -> Result {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    for input in [SHIM, SHIM_HEADER, EXPORTS, HEADER_STYLE] {
        println!("cargo::rerun-if-changed={input}");
    }
    bindgen::builder()
        .header(SHIM_HEADER)
        .allowlist_type("mcm_.*")
        .allowlist_recursively(false)
        .derive_debug(false)
        .generate_comments(false)
        .generate()?
        .write_to_file(out.join("shim.rs"))?;
    cc::Build::new()
        .file(SHIM)
        .warnings_into_errors(true)
        .try_compile("shim")?;
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(HEADER_STYLE)?)
        .with_src(EXPORTS)
        .generate()?
        .write_to_file(out.join("daplomcm.h"));

    // Only the provider: libdat2 reads dat.conf as it loads, which the programs must not depend on.
    println!("cargo::rustc-cdylib-link-arg=-ldat2");
    // libdat2 unloads a provider after its last close, while stale handles still lead to its code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdaplomcm.so.2");
    Ok(())
}
