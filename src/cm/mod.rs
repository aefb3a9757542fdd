//! Connection management: one state machine with no I/O and no clock.
