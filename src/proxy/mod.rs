//! The proxy protocols, with no I/O.
