//! Builds and binds the C shim, and writes our own header.

use std::error::Error;
use std::path::{Path, PathBuf};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const SHIM: &str = "src/ffi/shim.c";
const SHIM_HEADER: &str = "src/ffi/shim.h";
const EXPORTS: &str = "src/ffi/exports.rs";
const HEADER_STYLE: &str = "src/ffi/cbindgen.toml";
const LIBDAT2_STUB: &str = "src/ffi/libdat2_stub.c";

fn main() -> Result {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    let dat_headers = std::env::var("DEP_DAT_ABI_INCLUDE")?;
    for input in [SHIM, SHIM_HEADER, EXPORTS, HEADER_STYLE, LIBDAT2_STUB] {
        println!("cargo::rerun-if-changed={input}");
    }
    bindgen::builder()
        .header(SHIM_HEADER)
        .clang_args(["-I", &dat_headers])
        .allowlist_type("mcm_.*")
        .allowlist_recursively(false)
        .derive_debug(false)
        .generate_comments(false)
        .generate()?
        .write_to_file(out.join("shim.rs"))?;
    cc::Build::new()
        .file(SHIM)
        .include(&dat_headers)
        .warnings_into_errors(true)
        .try_compile("shim")?;
    cbindgen::Builder::new()
        .with_config(cbindgen::Config::from_file(HEADER_STYLE)?)
        .with_src(EXPORTS)
        .generate()?
        .write_to_file(out.join("daplomcm.h"));

    // Only the provider: libdat2 reads dat.conf as it loads, which the programs must not depend on.
    println!(
        "cargo::rustc-cdylib-link-arg={}",
        libdat2_stub(&out)?.display()
    );
    // libdat2 unloads a provider after its last close, while stale handles still lead to its code.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdaplomcm.so.2");
    Ok(())
}

fn libdat2_stub(out: &Path) -> Result<PathBuf> {
    let stub = out.join("libdat2_stub.so");
    let versions = stub.with_extension("map");
    std::fs::write(&versions, "DAT_2.0 { global: dat*; };")?;
    let mut command = cc::Build::new().try_get_compiler()?.to_command();
    command
        .args(["-shared", "-nostdlib", LIBDAT2_STUB])
        .arg("-Wl,-soname,libdat2.so.2")
        .arg(format!("-Wl,--version-script={}", versions.display()))
        .arg("-o")
        .arg(&stub);
    match command.status()?.success() {
        true => Ok(stub),
        false => Err(format!("{command:?} failed").into()),
    }
}
