//! The fabric between processes of one user on one host.
