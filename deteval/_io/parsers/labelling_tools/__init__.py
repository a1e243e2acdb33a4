"""What the formats of labelling tools share: objects that were drawn as shapes of many kinds."""
