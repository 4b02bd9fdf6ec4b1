"""Audio and video files, as samples and frames on a common timeline."""
