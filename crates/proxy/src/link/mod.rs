//! The link between a client and `mpxyd`, shaped like SCIF: two byte streams, windows onto the
//! client's memory, and copies that only the daemon starts. It knows nothing of the messages.
//!
//! A client holds a [`Link`], and the daemon a [`Session`] from a [`Listener`]. [`unix`] serves the
//! processes of this host, and [`scif`] a coprocessor card. The original calls the two streams OP and EV,
//! and so do we: see [`Channel`].

mod copies;
mod ends;
mod pool;
mod quota;
pub mod scif;
pub mod unix;
mod waiting;

pub use copies::{Copies, CopyKind, CopyRequest, Progress};
pub use ends::{
    Channel, Greeting, Identity, Link, Listener, MOST_CLIENTS, POSTED_BYTES, Session, Window,
};
pub use pool::{Pool, PoolMaker};
pub use quota::{Permit, Quota};
