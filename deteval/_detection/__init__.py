"""The pipeline that scores a detector, with its matcher, checks and benchmarks."""
