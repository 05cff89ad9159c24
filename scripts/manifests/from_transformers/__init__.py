"""Derives a transformers model's manifest from its constructors, and tests it on real builds."""
