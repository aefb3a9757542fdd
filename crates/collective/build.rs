//! Compiles the arithmetic of `long double`, which Rust lacks.

const SOURCE: &str = "src/long_double.c";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new()
        .file(SOURCE)
        .include(std::env::var("DEP_DAT_ABI_INCLUDE")?)
        .warnings_into_errors(true)
        .try_compile("long_double")?;
    Ok(())
}
