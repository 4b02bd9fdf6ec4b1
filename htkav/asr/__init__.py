"""Speech recognition: the model, its training, decoding, alignment and adaptation."""
