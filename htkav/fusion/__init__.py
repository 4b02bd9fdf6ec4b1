"""Audio-visual fusion: combination rules, multistream models and stream weights."""
