"""Parts that several methods share: encoders, attention, the residual cascade and divergences."""
