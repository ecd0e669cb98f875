"""All that depends on the kind of label, one file a kind."""
