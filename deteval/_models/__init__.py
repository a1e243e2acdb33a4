"""Runs a user's model on pictures, with the pre- and post-processing of the model's maker."""
