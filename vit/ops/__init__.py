"""The few operations that are worth fusing: a PyTorch definition and a Triton kernel for each."""
