//! Compiles the one function that stable Rust cannot define.

const SOURCE: &str = "src/variadic.c";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    cc::Build::new()
        .file(SOURCE)
        .include(std::env::var("DEP_DAT_ABI_INCLUDE")?)
        .warnings_into_errors(true)
        .try_compile("variadic")?;
    Ok(())
}
