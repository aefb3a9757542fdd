//! The cases that need a hand on both ports' threads. The C tests cover the rest, on every fabric.

mod checks;
mod ends;
mod forbidden;
mod frames;
mod transfers;
