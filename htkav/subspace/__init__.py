"""Linear feature transforms: PCA, LDA, MLLT, splicing and deltas."""
