"""Requirements on a model: how they are stated, measured, judged and reported."""
