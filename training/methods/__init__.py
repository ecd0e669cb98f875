"""The methods, one a file. `affectflow.training.registry` names them."""
