"""`affectflow inspect`: one row's streams on a common time line."""
