//! Binds the types of libfabric, and the kernel's report on a TCP socket. Nothing is linked.

use std::error::Error;
use std::path::PathBuf;

const HEADERS: &str = "
#include <linux/tcp.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    bindgen::builder()
        .header_contents("libfabric.h", HEADERS)
        .allowlist_type("fid_(fabric|domain|ep|pep|eq|cq|mr)|fi_(eq_cm|cq_msg)_entry|tcp_info")
        .allowlist_var("FI_.*")
        .prepend_enum_name(false)
        .derive_debug(false)
        .derive_default(true)
        .layout_tests(false)
        .generate_comments(false)
        .generate()?
        .write_to_file(PathBuf::from(std::env::var("OUT_DIR")?).join("libfabric.rs"))?;
    Ok(())
}
