"""The learned visual front end. PyTorch trains it, and OpenCV runs it."""
