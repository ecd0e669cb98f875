"""`affectflow inspect`: one utterance's streams on a common time line."""
