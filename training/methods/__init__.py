"""The methods, one a file. `affectflow.training.methods.registry` names them."""
