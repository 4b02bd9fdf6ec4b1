"""Utterances, and their transcripts, speakers and lexicons."""
