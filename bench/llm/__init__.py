"""The parts of language_models.py."""
