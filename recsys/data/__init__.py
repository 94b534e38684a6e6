"""Tables, ids, features, splits, public presets and the demo generator."""
