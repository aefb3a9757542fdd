//! Chooses the fabric and port that a device name stands for.
