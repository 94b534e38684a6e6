"""Batches, the LightningModule, the optimiser and checkpoints."""
