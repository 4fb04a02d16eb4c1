"""Check: what denoising did to each channel, and whether its result can be trusted."""
