"""One LightningModule, its losses and its sources of pairs."""
