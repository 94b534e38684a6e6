"""Small models that are trained beside the towers: Item2Vec and group embeddings."""
