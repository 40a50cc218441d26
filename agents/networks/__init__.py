"""The networks, the encoder that feeds them, and the policy that acts with one."""
