//! Chooses the transport that a dat.conf line stands for.
