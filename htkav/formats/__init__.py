"""Readers and writers for HTK's file formats and related ones, using plain typed values."""
