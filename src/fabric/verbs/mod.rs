//! The fabric on InfiniBand and RoCE adapters.
