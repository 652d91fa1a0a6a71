"""Guesses at the next tokens, and the judgement of which guesses are worth a row of the batch."""
